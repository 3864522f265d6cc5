package gateway

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
)

// guard keeps out the pages of other sites, which the user's browser would let
// send to a node that they could not reach themselves.
type guard struct {
	open, hasUsers bool
	names          []string
	origins        *http.CrossOriginProtection
}

func newGuard(node Node) guard {
	machine, _ := os.Hostname() // it is only one more name
	return guard{
		open: node.Open, hasUsers: node.Logins != nil, origins: http.NewCrossOriginProtection(),
		names: []string{"localhost", hostOf(machine), hostOf(node.Address)},
	}
}

func hostOf(address string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: address}).Hostname()), ".")
}

var errOtherSite = Refuse(api.CodeForbidden, "the request comes from a page of another site; open the node's own address, or send it from outside a browser")

func (g guard) check(r *http.Request, access Access) error {
	switch {
	case access == Anybody:
		return nil
	case g.mayBeRebound(r, access):
		return Refuse(api.CodeForbidden, "the node asks for no login, so it does not answer to the name %.100q, which another site could point at it; "+
			"use its IP address or localhost, or add users", hostOf(r.Host))
	}
	// A GET may subscribe or acknowledge, so none is safe.
	if g.origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header}) != nil {
		return errOtherSite
	}
	if from, err := url.Parse(r.Referer()); hidesItsSite(r) && r.Referer() != "" && (err != nil || from.Host != r.Host) {
		return errOtherSite
	}
	return nil
}

// mayBeRebound reports whether the request may come from a page whose own name has been pointed at the node.
// Such a page has no login, and fails the check of the node's certificate.
func (g guard) mayBeRebound(r *http.Request, access Access) bool {
	if r.TLS != nil || g.hasUsers && (access != Scrapers || g.open) {
		return false
	}
	host := hostOf(r.Host)
	if _, err := netip.ParseAddr(host); err == nil || host == "" || slices.Contains(g.names, host) || strings.HasSuffix(host, ".localhost") {
		return false
	}
	if g.open && (!strings.Contains(host, ".") || strings.HasSuffix(host, ".local") || strings.HasSuffix(host, ".internal")) {
		return false // nobody can register these
	}
	return fromBrowser(r) || !g.open && access != Scrapers
}

// fromBrowser goes by headers that a page cannot take away. Node.js sends Accept-Language too, but a mode with no site.
func fromBrowser(r *http.Request) bool {
	has := func(name string) bool { return len(r.Header[name]) > 0 }
	return has("Sec-Fetch-Site") || has("Origin") || has("Accept-Language") && !has("Sec-Fetch-Mode")
}

// hidesItsSite holds for a browser's GET over plain HTTP beyond loopback, which has at most a Referer to tell where it is from.
func hidesItsSite(r *http.Request) bool {
	return fromBrowser(r) && r.Header.Get("Sec-Fetch-Site") == "" && r.Header.Get("Origin") == ""
}

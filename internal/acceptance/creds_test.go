package acceptance

import (
	"bytes"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func TestAnUntrustedNodeGetsNoLinkAndBothEndsLogWhy(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		creds                 func(authority) string
		trustedLog, itsOwnLog string
	}{
		"another authority": {
			func(a authority) string { return newAuthority(a.t).issue("stranger") },
			"stranger.* is from another authority", "is from another authority",
		},
		"no credentials": {
			func(authority) string { return "" },
			"no TLS.*--creds", "this node has no credentials; give it --creds",
		},
		"expired": {
			func(a authority) string { return a.issueUntil(time.Now().Add(-time.Minute), "stranger") },
			"node stranger expired at", "the peer refused this node: .*node stranger expired at",
		},
		"revoked": {
			func(a authority) string {
				defer a.revoke("stranger")
				return a.issue("stranger")
			},
			"node stranger is revoked", "the peer refused this node: .*node stranger is revoked",
		},
	} {
		for _, role := range []string{"dialling", "accepting"} {
			t.Run(name+", "+role, func(t *testing.T) {
				t.Parallel()
				a := newAuthority(t)
				strange := broker.Config{Name: "stranger", Creds: c.creds(a)}
				good := broker.Config{Creds: a.issue("trusted")}
				var stranger, trusted *site
				if role == "dialling" {
					trusted = startSite(t, good)
					strange.Peers = dialling(trusted)
					stranger = startSite(t, strange)
				} else {
					stranger = startSite(t, strange)
					good.Peers = dialling(stranger)
					trusted = startSite(t, good)
				}
				const refusal = `(link refused|no link to peer).*`
				trusted.awaitLog(refusal + c.trustedLog)
				stranger.awaitLog(refusal + c.itsOwnLog)
				for _, s := range []*site{trusted, stranger} {
					if log := s.log.bytes(); bytes.Contains(log, []byte("link up")) || len(s.status().Routes) > 0 {
						t.Errorf("%s had a link:\n%s", s.Name(), log)
					}
				}
			})
		}
	}
}

func TestARevocationSpreadsCutsALinkAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	control := startSite(t, broker.Config{Creds: a.issue("control")})
	relay := startSite(t, broker.Config{Creds: a.issue("relay"), Peers: dialling(control)})
	edge := startSite(t, broker.Config{Creds: a.issue("edge"), Peers: dialling(relay)})
	stolen := startSite(t, broker.Config{Creds: a.issue("stolen"), Peers: dialling(edge)})
	awaitRoutes(t, control, relay, edge, stolen)

	list := a.revoke("stolen")
	_, err := api.Call[api.RevokeReply](testmesh.Context(t), control.plainClient(), api.SubjectRevoke, api.RevokeRequest{List: list.DER()})
	must(t, err)
	edge.awaitLog("link lost.*node stolen is revoked")
	stolen.awaitLog("node stolen is revoked")
	testmesh.Eventually(t, "control to forget the revoked node", func() bool { return len(control.status().Routes) == 2 })
	if edge.linked("stolen") || !edge.linked("relay") || bytes.Contains(relay.log.bytes(), []byte("link lost")) {
		t.Errorf("the links of edge are %+v, and relay logged:\n%s", edge.status().Links, relay.log.bytes())
	}

	edge.config.Peers = nil // so that only its store can know
	edge.restart()
	edge.awaitLog("link refused.*node stolen is revoked")
	if got := edge.status().Credentials.Revocations; got != list.Number() || edge.linked("stolen") {
		t.Errorf("after a restart edge has list %d and the links %+v", got, edge.status().Links)
	}
}

func TestExpiryIsWarnedOfAndEndsALink(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	control := startSite(t, broker.Config{Creds: a.issue("control")})
	field := startSite(t, broker.Config{Creds: a.issueUntil(time.Now().Add(pki.WarnBefore/2), "field"), Peers: dialling(control)})
	awaitRoutes(t, control, field)
	field.awaitLog("WARN.*creds expiring.*weir keys renew DIR field")
	for _, s := range []*site{control, field} {
		problems := s.status().Problems
		if len(problems) != 1 || !strings.Contains(problems[0], "the certificate of node field expires at") {
			t.Errorf("the problems of %s are %q", s.Name(), problems)
		}
	}

	notices := control.subscribe("notices", api.EventPrefix+"CREDS.EXPIRING.*", qos.Requirement{})
	issued, err := pki.Renew(a.dir, pki.Request{Name: "field", Validity: shortLife}, time.Now())
	must(t, err)
	a.deploy(issued, filepath.Dir(field.config.Creds))
	if got := notices.next(); got.Event.Type() != "weir.creds.expiring" || got.Node != "field" {
		t.Errorf("got the notice %v from %s", got.Event, got.Node)
	}
	control.awaitLog("node field expired at")
	testmesh.Eventually(t, "the link to end", func() bool { return !control.linked("field") })
}

// shortLife is that of a certificate whose end a test waits for. Its node must take it up within that time.
const shortLife = 10 * time.Second

func TestARenewalDropsNoLinkAndLosesNoEvent(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	control := startSite(t, broker.Config{Creds: a.issue("control", "plant")})
	relay := startSite(t, broker.Config{Creds: a.issue("relay"), Peers: dialling(control)})
	oldEnd := time.Now().Add(shortLife)
	field := startSite(t, broker.Config{Creds: a.issueUntil(oldEnd, "field", "plant"), Peers: dialling(relay)})
	sites := []*site{control, relay, field}
	awaitRoutes(t, sites...)
	sub := control.subscribe("level", "level", qos.Requirement{})
	field.sensor("/gauge", "level", offer{"confidentiality": "plant"}).run(10*time.Millisecond, 0)
	sub.expect("0")

	ends := make([]time.Time, len(sites))
	for i, s := range sites {
		issued, err := pki.Renew(a.dir, pki.Request{Name: s.Name(), Validity: pki.DefaultValidity / 2}, time.Now())
		must(t, err)
		a.deploy(issued, filepath.Dir(s.config.Creds))
		ends[i] = issued.Creds.NotAfter
	}
	for n := 1; ; n++ {
		got := sub.next().Event
		if got.ID() != strconv.Itoa(n) {
			t.Fatalf("got event %s, want %d", got.ID(), n)
		}
		if got.Time().After(oldEnd.Add(2 * time.Second)) {
			break
		}
	}
	for i, s := range sites {
		status, log := s.status(), s.log.bytes()
		if !status.Credentials.NotAfter.Equal(ends[i]) || len(status.Problems) > 0 || slices.ContainsFunc([]string{"link lost", "node lost"},
			func(loss string) bool { return bytes.Contains(log, []byte(loss)) }) {
			t.Errorf("%s has %+v and the problems %q, and logged:\n%s", s.Name(), status.Credentials, status.Problems, log)
		}
	}
}

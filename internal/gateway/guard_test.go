package gateway_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/testtls"
)

func TestWhatIsNotServedIsAProblem(t *testing.T) {
	s := start(t, broker.Config{})
	s.do("GET /v1/nothing", "").is(http.StatusNotFound, "openapi.json")
	if got := s.do("PUT /v1/queries", "").is(http.StatusMethodNotAllowed).header.Get("Allow"); got != "GET, POST" {
		t.Errorf("Allow is %q", got)
	}
	s.do("POST /v1/events/plant/tank1", "").is(http.StatusNotFound, "dots")
	s.do("HEAD /v1/events/x", "").is(http.StatusOK)
	s.do("HEAD /healthz", "").is(http.StatusOK)
}

func TestAnotherSitesPageIsRefused(t *testing.T) {
	s := start(t, broker.Config{})
	for _, line := range []string{"GET /v1/status", "POST /v1/queries", "DELETE /v1/queries/q", "POST /v1/events/x", "GET /v1/events/x", "POST /v1/requests/x", "GET /metrics"} {
		for _, headers := range [][]string{
			{"Origin: https://other.example"},
			{"Origin: null"},
			{"Origin: http://127.0.0.1:1"},
			{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"},
			{"Sec-Fetch-Site: same-site"},
			{"Accept-Language: en", "Referer: http://other.example/"},
			{"Accept-Language: en", "Host: rebound.example:8422"},
			{"Origin: http://rebound.example:8422", "Host: rebound.example:8422"},
		} {
			s.do(line, "", headers...).is(http.StatusForbidden)
		}
	}
	s.do("GET /v1/events/x?name=n&delivery=at-least-once", "", "Accept-Language: en").is(http.StatusForbidden, "another site")
	s.do("GET /v1/status", "", "Host: rebound.example").is(http.StatusForbidden, "rebound.example")
	for _, header := range []string{"Origin: " + s.HTTPURL(), "Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Host: LocalHost:9", "Host: [::1]:9"} {
		s.do("GET /v1/status", "", header).is(http.StatusOK, `"node":"a"`)
	}
	s.do("GET /metrics", "", "Host: proxy.example").is(http.StatusOK)
	s.do("GET /healthz", "", "Host: proxy.example", "Accept-Language: en").is(http.StatusOK)
}

func TestAnInsecureListenerTakesAnyNameButFromABrowser(t *testing.T) {
	s := start(t, broker.Config{HTTP: "0.0.0.0:0", Insecure: true})
	s.do("GET /v1/status", "", "Host: node.example").is(http.StatusOK)
	s.do("GET /v1/status", "", "Host: node.example", "Accept-Language: *", "Sec-Fetch-Mode: cors").is(http.StatusOK)
	s.do("GET /v1/status", "", "Host: field-7:8422", "Accept-Language: en").is(http.StatusOK)
	s.do("GET /v1/status", "", "Host: node.example", "Accept-Language: en").is(http.StatusForbidden)
}

func TestEachLoginActsAsItsUser(t *testing.T) {
	dir := t.TempDir()
	testtls.Write(t, dir, "node", "panel")
	in := func(name string) string { return filepath.Join(dir, name) }
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	admin := tokenUser("admin", nil, nil)
	admin.Queries = true
	s := start(t, broker.Config{
		HTTP: "0.0.0.0:0", TLS: broker.TLS{Cert: in("node.pem"), Key: in("node.key"), CA: in("ca.pem")},
		Users: []broker.User{admin, {Name: "ann", PasswordHash: string(hash)}, {Name: "panel", Certificate: "panel"}},
	})
	authority, err := os.ReadFile(in("ca.pem"))
	must(t, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(authority)
	s.client.Transport = &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}

	for _, wrong := range []string{"Accept: */*", "Authorization: Bearer ann", "Authorization: Basic YW5uOndyb25n", "Authorization: Basic YW5uOg=="} {
		if got := s.do("GET /v1/status", "", wrong).is(http.StatusUnauthorized); !strings.HasPrefix(got.header.Get("WWW-Authenticate"), "Basic") {
			t.Errorf("%s gave no challenge", wrong)
		}
	}
	s.do("GET /v1/queries", "", "Authorization: Bearer admin").is(http.StatusOK)
	s.do("GET /v1/queries", "", "Authorization: Basic YW5uOnNlY3JldA==").is(http.StatusForbidden, `"ann" may not manage`)
	keys, err := tls.LoadX509KeyPair(in("panel.pem"), in("panel.key"))
	must(t, err)
	trust.Certificates = []tls.Certificate{keys}
	s.do("GET /v1/queries", "").is(http.StatusForbidden, `"panel" may not manage`)
}

func TestOnLoopbackOnlyHealthAndMetricsNeedNoLogin(t *testing.T) {
	s := start(t, broker.Config{Users: []broker.User{tokenUser("ann", nil, nil)}})
	s.do("GET /healthz", "").is(http.StatusOK, "ok")
	s.do("GET /metrics", "").is(http.StatusOK, "weir_")
	s.do("GET /v1/status", "").is(http.StatusUnauthorized)
	s.do("GET /v1/status", "", "Authorization: Bearer ann", "Host: proxy.example").is(http.StatusOK)
}

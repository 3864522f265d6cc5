package broker

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/testtls"
)

func annWith(t *testing.T, password string) User {
	hash, err := login.HashPassword([]byte(password))
	must(t, err)
	return User{Name: "ann", PasswordHash: hash}
}

func newNKey(t *testing.T) (public string, sign nats.SignatureHandler) {
	pair, err := nkeys.CreateUser()
	must(t, err)
	public, err = pair.PublicKey()
	must(t, err)
	return public, pair.Sign
}

func TestEachLoginLetsInItsUserAndNobodyElse(t *testing.T) {
	ours, theirs := t.TempDir(), t.TempDir()
	testtls.Write(t, ours, "node", "pump", "stranger")
	testtls.Write(t, theirs, "pump")
	cert := func(dir, name string) nats.Option {
		return nats.ClientCert(filepath.Join(dir, name+".pem"), filepath.Join(dir, name+".key"))
	}
	public, sign := newNKey(t)
	otherPublic, otherSign := newNKey(t)
	s := guarded(t, Config{
		Users: []User{annWith(t, "right-secret"), user("bot", nil, nil), {Name: "edge", NKey: public}, {Name: "plc", Certificate: "pump"}},
		TLS:   TLS{Cert: filepath.Join(ours, "node.pem"), Key: filepath.Join(ours, "node.key"), CA: filepath.Join(ours, "ca.pem")},
	})
	for name, option := range map[string]nats.Option{
		"ann": nats.UserInfo("ann", "right-secret"), "bot": nats.Token("bot"), "edge": nats.Nkey(public, sign), "plc": cert(ours, "pump"),
	} {
		client := *s
		client.nc = s.connect(option)
		if got := call[api.TopicsReply](&client, api.SubjectTopics, nil).User; got != name {
			t.Errorf("the login of %s is taken for %q", name, got)
		}
	}
	for what, option := range map[string]nats.Option{
		"nothing":                   nats.Name("anonymous"),
		"a wrong password":          nats.UserInfo("ann", "wrong-secret"),
		"no password":               nats.UserInfo("ann", ""),
		"another's password":        nats.UserInfo("bob", "right-secret"),
		"a password as the name":    nats.UserInfo("right-secret", "ann"),
		"the name of a certificate": nats.UserInfo("plc", ""),
		"the tap's login":           nats.UserInfo(s.server.accounts[0].tapUser, s.server.accounts[0].tapPassword),
		"a wrong token":             nats.Token("token-secret"),
		"a token's hash":            nats.Token(user("bot", nil, nil).TokenHash),
		"an unknown NKey":           nats.Nkey(otherPublic, otherSign),
		"an NKey without its seed":  nats.Nkey(public, otherSign),
		"an unknown certificate":    cert(ours, "stranger"),
		"another CA's certificate":  cert(theirs, "pump"),
	} {
		if nc, err := nats.Connect(s.URL(), nats.RootCAs(s.config.TLS.CA), nats.Timeout(patience), option); err == nil {
			nc.Close()
			t.Errorf("a client with %s is let in", what)
		}
	}
	s.awaitLog("authentication error")
	if strings.Contains(s.log.String(), "-secret") {
		t.Error("the log shows a secret")
	}
}

func TestTapPortRefusesAUsersLogin(t *testing.T) {
	s := guarded(t, Config{Users: []User{annWith(t, "secret")}})
	for _, hello := range []leaf.Greeting{{}, {User: "ann", Password: "secret"}, {User: s.server.accounts[0].tapUser}} {
		conn, err := net.Dial("tcp", s.server.tapAddress)
		must(t, err)
		_, err = conn.Write(append(leaf.AppendGreeting(nil, leaf.Connect, hello), leaf.PingLine...))
		must(t, err)
		in := bufio.NewScanner(conn)
		for in.Scan() && strings.HasPrefix(in.Text(), "INFO") {
			continue
		}
		if !strings.Contains(in.Text(), "Authorization Violation") {
			t.Errorf("%+v is answered with %q", hello, in.Text())
		}
		must(t, conn.Close())
	}
}

func TestLinksComeAndGoWithoutDisconnectingAUser(t *testing.T) {
	a := guarded(t, Config{Name: "a", Users: []User{annWith(t, "secret")}})
	client := a.connect(nats.UserInfo("ann", "secret"))
	changes, sub := a.subscribe(api.EventPrefix+"LINK.*.a"), a.subscribe("x")
	for _, name := range []string{"b", "c"} {
		peer := newSite(t, name, a.LinkAddr())
		settle(a, peer)
		a.spread()
		peer.publish("x", []byte(name))
		expect(t, sub, name)
		peer.kill()
		for _, kind := range []string{"UP", "LOST"} {
			if got := next(t, changes).Subject; got != api.EventPrefix+"LINK."+kind+".a" {
				t.Fatalf("got %s, want %s", got, kind)
			}
		}
	}
	must(t, errors.Join(client.Flush(), a.nc.Flush())) // neither reconnects
}

func TestMetricsBeyondLoopbackNeedALogin(t *testing.T) {
	dir := t.TempDir()
	testtls.Write(t, dir, "node")
	pem, err := os.ReadFile(filepath.Join(dir, "ca.pem"))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(pem)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	for scheme, files := range map[string]TLS{
		"http":  {},
		"https": {Cert: filepath.Join(dir, "node.pem"), Key: filepath.Join(dir, "node.key"), CA: filepath.Join(dir, "ca.pem")},
	} {
		s := guarded(t, Config{HTTP: "0.0.0.0:0", TLS: files, Users: []User{annWith(t, "secret")}})
		if warned := strings.Contains(s.log.String(), "unencrypted"); warned != (scheme == "http") || !strings.HasPrefix(s.HTTPURL(), scheme+":") {
			t.Errorf("for %s the URL is %s, and the warning %v", scheme, s.HTTPURL(), warned)
		}
		for _, c := range []struct {
			path, authorization string
			want                int
		}{
			{"/healthz", "", 200}, {"/metrics", "", 401},
			{"/metrics", "Bearer admin", 200}, {"/metrics", "Bearer ann", 401}, {"/metrics", "Bearer ", 401},
			{"/metrics", "Basic YW5uOnNlY3JldA==", 200}, {"/metrics", "Basic YW5uOndyb25n", 401},
		} {
			request, err := http.NewRequest(http.MethodGet, s.HTTPURL()+c.path, nil)
			must(t, err)
			request.Header.Set("Authorization", c.authorization)
			response, err := client.Do(request)
			must(t, err)
			_, err = io.Copy(io.Discard, response.Body)
			must(t, errors.Join(err, response.Body.Close()))
			if response.StatusCode != c.want {
				t.Errorf("%s %+v gave %d", scheme, c, response.StatusCode)
			}
		}
	}
}

package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is how long a test waits for what must happen, on a busy machine.
const patience = 60 * time.Second

// site is a real node, with its log and a client.
type site struct {
	*Node
	t   *testing.T
	log *logBuffer
	nc  *nats.Conn
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

func newSite(t *testing.T, name string, peers ...string) *site {
	t.Helper()
	return startSite(t, Config{Name: name, Peers: peers}, time.Now)
}

func startSite(t *testing.T, config Config, wall func() time.Time) *site {
	t.Helper()
	s := &site{t: t, log: new(logBuffer)}
	config.Horizon = cmp.Or(config.Horizon, horizon.Of(t))
	config.Logger = slog.New(slog.NewTextHandler(s.log, nil))
	for _, address := range []*string{&config.Listen, &config.LinkListen, &config.HTTP} {
		if *address == "" {
			*address = "127.0.0.1:0"
		}
	}
	var err error
	if s.Node, err = start(context.Background(), config, wall); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		s.kill()
		if t.Failed() {
			t.Logf("log of %s:\n%s", s.Name(), s.log)
		}
	})
	s.nc = s.connect()
	return s
}

// kill stops a node without waiting for its links to empty.
func (s *site) kill() {
	s.core.Drain(0)
	if err := s.Close(); err != nil {
		s.t.Error(err)
	}
}

// connect logs in as admin, unless the options give another login.
func (s *site) connect(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	if len(options) == 0 && len(s.config.Users) > 0 {
		options = append(options, nats.Token("admin"))
	}
	if s.config.TLS.CA != "" {
		options = append(options, nats.RootCAs(s.config.TLS.CA))
	}
	nc, err := nats.Connect(s.URL(), append(options, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), nats.NoReconnect(), nats.Timeout(patience))...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(nc.Close)
	return nc
}

// via is an emulated link to a node's link port.
func via(t *testing.T, to *site, shape netem.Shape) *netem.Link {
	t.Helper()
	l, err := netem.Listen(to.LinkAddr(), shape)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

// pair is two linked nodes, with an emulated link that a dials.
func pair(t *testing.T, shape netem.Shape) (a, b *site, l *netem.Link) {
	t.Helper()
	b = newSite(t, "b")
	l = via(t, b, shape)
	a = newSite(t, "a", l.Addr())
	settle(a, b)
	return a, b, l
}

// line is nodes that each dial the one before.
func line(t *testing.T, names ...string) []*site {
	t.Helper()
	sites := []*site{newSite(t, names[0])}
	for _, name := range names[1:] {
		sites = append(sites, newSite(t, name, sites[len(sites)-1].LinkAddr()))
	}
	settle(sites...)
	return sites
}

func call[Reply any](s *site, subject string, request any) Reply {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	reply, err := api.Call[Reply](ctx, s.nc, subject, request)
	if err != nil {
		s.t.Fatalf("%s at %s: %v", subject, s.Name(), err)
	}
	return reply
}

func (s *site) status() api.Status {
	s.t.Helper()
	return call[api.Status](s, api.SubjectStatus, nil)
}

func (s *site) linkTo(peer string) api.Link {
	s.t.Helper()
	for _, l := range s.status().Links {
		if l.Peer == peer {
			return l
		}
	}
	return api.Link{}
}

// pathTo is the names on the working path to a node, joined by spaces.
func (s *site) pathTo(name string) string {
	s.t.Helper()
	for _, r := range s.status().Routes {
		if r.To == name && !r.Degraded {
			return strings.Join(r.Path, " ")
		}
	}
	return ""
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still not so after %v: %s", patience, what)
		}
	}
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	eventually(s.t, s.Name()+" logs "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

// settle waits until each node has a working path to each other. With a horizon of 0
// a path is found only for an event, so it waits for each link to work at both ends.
func settle(sites ...*site) {
	t := sites[0].t
	t.Helper()
	if horizon.IsZero(t) {
		eventually(t, "every link is up", func() bool {
			ends := 0
			for _, s := range sites {
				ends -= 2 * len(s.config.Peers)
				for _, l := range s.status().Links {
					if s.pathTo(l.Peer) != "" && l.Up {
						ends++
					}
				}
			}
			return ends >= 0
		})
		return
	}
	for _, from := range sites {
		eventually(from.t, from.Name()+" reaches all", func() bool {
			return !slices.ContainsFunc(sites, func(to *site) bool { return to != from && from.pathTo(to.Name()) == "" })
		})
	}
}

// subscribe makes an ordinary NATS subscription, and waits until the mesh knows it.
func (s *site) subscribe(subject string) *nats.Subscription {
	s.t.Helper()
	return s.join(subject, "")
}

func (s *site) join(subject, queue string) *nats.Subscription {
	s.t.Helper()
	sub, err := s.nc.QueueSubscribeSync(subject, queue)
	must(s.t, err)
	must(s.t, sub.SetPendingLimits(-1, -1))
	s.spread()
	return sub
}

// spread waits until every node knows this one's subscriptions.
func (s *site) spread() {
	s.t.Helper()
	must(s.t, s.private("unused."+rand.Text()).Unsubscribe())
}

// private subscribes through the API.
func (s *site) private(subject string) *nats.Subscription {
	s.t.Helper()
	sub, err := s.nc.SubscribeSync(nats.NewInbox())
	must(s.t, err)
	call[api.SubReply](s, api.SubjectSub, api.SubRequest{Subject: subject, Deliver: sub.Subject})
	return sub
}

// publish takes headers as names and values in turn.
func (s *site) publish(subject string, body []byte, headers ...string) {
	s.t.Helper()
	must(s.t, s.nc.PublishMsg(message(subject, body, headers...)))
}

// flush returns once the node has taken what was published.
func (s *site) flush() {
	s.t.Helper()
	call[api.FlushReply](s, api.SubjectFlush, nil)
}

func message(subject string, body []byte, headers ...string) *nats.Msg {
	m := &nats.Msg{Subject: subject, Data: body}
	for i := 0; i < len(headers); i += 2 {
		if m.Header == nil {
			m.Header = nats.Header{}
		}
		m.Header.Add(headers[i], headers[i+1])
	}
	return m
}

func next(t *testing.T, sub *nats.Subscription) *nats.Msg {
	t.Helper()
	m, err := sub.NextMsg(patience)
	if err != nil {
		t.Fatalf("waiting on %s: %v", sub.Subject, err)
	}
	return m
}

// expect reads messages, which must have these bodies.
func expect(t *testing.T, sub *nats.Subscription, bodies ...string) {
	t.Helper()
	for _, want := range bodies {
		if got := string(next(t, sub).Data); got != want {
			t.Fatalf("on %s came %.60q, want %.60q", sub.Subject, got, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// noise does not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

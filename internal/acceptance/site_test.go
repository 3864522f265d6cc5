package acceptance

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/qos"
)

// transcript keeps what is written to it, from any goroutine.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (r *transcript) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.text = append(r.text, p...)
	return len(p), nil
}

func (r *transcript) bytes() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Clone(r.text)
}

// site is a node that, unlike a lab's, need not get a link, and can be restarted.
type site struct {
	*broker.Node
	t      *testing.T
	config broker.Config
	log    *transcript
	// door leads to its link port in every run.
	door *netem.Link
}

func startSite(t *testing.T, config broker.Config) *site {
	t.Helper()
	s := &site{t: t, config: config}
	s.config.Listen, s.config.LinkListen, s.config.HTTP, s.config.Store = "127.0.0.1:0", "127.0.0.1:0", "off", t.TempDir()
	s.config.Horizon = horizon.Of(t)
	s.run()
	s.door = testmesh.Proxy(t, s.LinkAddr(), netem.Shape{})
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// run starts a new log.
func (s *site) run() {
	s.t.Helper()
	s.log = new(transcript)
	s.config.Logger = slog.New(slog.NewTextHandler(s.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	var err error
	s.Node, err = broker.Start(context.Background(), s.config)
	must(s.t, err)
}

func (s *site) restart() {
	s.t.Helper()
	must(s.t, s.Close())
	s.run()
	s.door.SetTarget(s.LinkAddr())
}

func dialling(sites ...*site) (peers []string) {
	for _, s := range sites {
		peers = append(peers, s.door.Addr())
	}
	return peers
}

func awaitRoutes(t *testing.T, sites ...*site) {
	t.Helper()
	for _, s := range sites {
		testmesh.Eventually(t, "the routes of "+s.Name(), func() bool { return len(s.status().Routes) >= len(sites)-1 })
	}
}

func (s *site) status() api.Status { return testmesh.Status(s.t, s.Node) }

func (s *site) linked(peer string) bool {
	return slices.ContainsFunc(s.status().Links, func(l api.Link) bool { return l.Peer == peer && l.State != api.LinkDown })
}

func (s *site) awaitLog(pattern string) {
	s.t.Helper()
	want, ctx := regexp.MustCompile(pattern), testmesh.Context(s.t)
	for !want.Match(s.log.bytes()) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			s.t.Fatalf("the log of %s lacks %s:\n%s", s.Name(), pattern, s.log.bytes())
		}
	}
}

func (s *site) connect() *client.Client {
	s.t.Helper()
	c, err := client.Connect(s.URL(), nats.NoReconnect())
	must(s.t, err)
	s.t.Cleanup(func() { c.Close() })
	return c
}

func (s *site) plainClient() *nats.Conn {
	s.t.Helper()
	nc, err := nats.Connect(s.URL(), nats.NoReconnect())
	must(s.t, err)
	s.t.Cleanup(nc.Close)
	return nc
}

// overhear makes a plain NATS subscription, which other nodes know once a later subscribe here has returned.
func (s *site) overhear(pattern string) (next func() *nats.Msg) {
	s.t.Helper()
	nc := s.plainClient()
	sub, err := nc.SubscribeSync(pattern)
	must(s.t, err)
	must(s.t, nc.Flush())
	return func() *nats.Msg {
		s.t.Helper()
		msg, err := sub.NextMsg(testmesh.Patience)
		must(s.t, err)
		return msg
	}
}

func (s *site) subscribe(name, pattern string, need qos.Requirement) *subscriber {
	s.t.Helper()
	sub := &subscriber{t: s.t, client: s.connect(), name: name}
	var err error
	sub.Subscription, err = sub.client.Subscribe(testmesh.Context(s.t), pattern,
		client.WithName(name), client.WithRequirement(need), client.WithVerdicts(sub.advise))
	must(s.t, err)
	return sub
}

func (s *site) sensor(source, subject string, o offer) sensor {
	s.t.Helper()
	return sensor{s.t, s.connect(), source, subject, o}
}

// authority has been there for a day, so that it can have issued what has expired.
type authority struct {
	t   *testing.T
	dir string
}

func newAuthority(t *testing.T) authority {
	t.Helper()
	a := authority{t, t.TempDir()}
	_, err := pki.Init(a.dir, time.Now().Add(-24*time.Hour))
	must(t, err)
	return a
}

func (a authority) issue(name string, groups ...string) (path string) {
	a.t.Helper()
	return a.issueUntil(time.Now().Add(pki.DefaultValidity), name, groups...)
}

func (a authority) issueUntil(end time.Time, name string, groups ...string) (path string) {
	a.t.Helper()
	began := time.Now().Add(-time.Hour)
	issued, err := pki.Issue(a.dir, pki.Request{Name: name, Groups: groups, Validity: end.Sub(began)}, began)
	must(a.t, err)
	return a.deploy(issued, a.t.TempDir())
}

// deploy puts credentials where the authority's revocation list is not beside them.
func (a authority) deploy(issued pki.Issued, dir string) (path string) {
	a.t.Helper()
	path = filepath.Join(dir, "node.creds")
	must(a.t, os.WriteFile(path+".new", issued.Creds.PEM(), 0o600))
	must(a.t, os.Rename(path+".new", path))
	return path
}

func (a authority) revoke(name string) *pki.List {
	a.t.Helper()
	list, _, err := pki.Revoke(a.dir, name, time.Now())
	must(a.t, err)
	return list
}

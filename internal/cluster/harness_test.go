//go:build linux

package cluster_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// serverFile, if set, makes the test binary a nats-server with that configuration.
const serverFile = "WEIR_TEST_NATS_SERVER"

var must = testproc.Must

func TestMain(m *testing.M) {
	if file := os.Getenv(serverFile); file != "" {
		fmt.Fprintln(os.Stderr, runServer(file))
		os.Exit(1)
	}
	testenv.SeedProperties()
	testproc.Main(m)
}

func runServer(file string) error {
	options, err := server.ProcessConfigFile(file)
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
	return nil
}

// member is one of three nats-server processes. Its ports are new in each run, and proxies follow them.
type member struct {
	*testproc.Process
	name, file             string
	route                  *netem.Link
	clientDoors, leafDoors []*netem.Link
	client, leaf           string
}

type natsCluster struct {
	t       *testing.T
	members []*member
	// urls are for the cluster's own clients.
	urls []string
}

func startCluster(t *testing.T) *natsCluster {
	c := &natsCluster{t: t}
	var routes []string
	for i := range 3 {
		m := &member{name: "n" + strconv.Itoa(i+1), file: filepath.Join(t.TempDir(), "nats.conf"), route: testmesh.Proxy(t, "", netem.Shape{})}
		m.clientDoors = append(m.clientDoors, testmesh.Proxy(t, "", netem.Shape{}))
		c.members, c.urls = append(c.members, m), append(c.urls, "nats://"+m.clientDoors[0].Addr())
		routes = append(routes, "nats://"+m.route.Addr())
	}
	for _, m := range c.members {
		must(t, os.WriteFile(m.file, fmt.Appendf(nil, `
			server_name: %s
			listen: "127.0.0.1:-1"
			jetstream { store_dir: %q, max_file_store: 64MB }
			leafnodes { listen: "127.0.0.1:-1", authorization { timeout: 60 } }
			cluster { name: centre, listen: "127.0.0.1:-1", no_advertise: true, routes: [%s] }
		`, m.name, filepath.Dir(m.file), strings.Join(routes, ", ")), 0o600))
		c.start(m)
	}
	return c
}

func (c *natsCluster) start(m *member) {
	self, err := os.Executable()
	must(c.t, err)
	cmd := exec.Command(self)
	cmd.Env = []string{serverFile + "=" + m.file}
	m.Process = testproc.Exec(c.t, cmd)
	port := func(kind string) string { return m.Await(`Listening for ` + kind + ` connections on (\S+)\n`)[1] }
	m.point(port("client"), port("leafnode"), port("route"))
}

func (m *member) point(client, leaf, route string) {
	m.client, m.leaf = client, leaf
	m.route.SetTarget(route)
	for _, door := range m.clientDoors {
		door.SetTarget(client)
	}
	for _, door := range m.leafDoors {
		door.SetTarget(leaf)
	}
}

func (m *member) kill() {
	m.point("", "", "")
	m.Kill()
}

// attached is a node whose ways to the cluster are its own, so that they can be cut.
type attached struct {
	*testproc.Node
	doors []*netem.Link
}

// attach makes a node that is not started yet. more is further keys of its cluster.
func (c *natsCluster) attach(name, more string) *attached {
	n := &attached{Node: testproc.NewNode(c.t, name)}
	var servers, leaves []string
	for _, m := range c.members {
		client, leaf := testmesh.Proxy(c.t, m.client, netem.Shape{}), testmesh.Proxy(c.t, m.leaf, netem.Shape{})
		m.clientDoors, m.leafDoors, n.doors = append(m.clientDoors, client), append(m.leafDoors, leaf), append(n.doors, client, leaf)
		servers, leaves = append(servers, strconv.Quote(client.Addr())), append(leaves, strconv.Quote(leaf.Addr()))
	}
	n.Config = fmt.Sprintf("cluster: {servers: [%s], leaf: [%s], %s}", strings.Join(servers, ", "), strings.Join(leaves, ", "), more)
	return n
}

func (n *attached) await(t *testing.T, state, holder string) {
	t.Helper()
	testmesh.Eventually(t, n.Name+" to be "+state, func() bool {
		s := n.Status().Cluster
		return s.State == state && s.Holder == holder
	})
}

// active waits until one of two nodes is, and the other knows.
func active(t *testing.T, a, b *attached) (holder, standby *attached) {
	t.Helper()
	testmesh.Eventually(t, "an active node and a standby", func() bool {
		if holder, standby = a, b; a.Status().Cluster.State != api.ClusterActive {
			holder, standby = b, a
		}
		return holder.Status().Cluster.State == api.ClusterActive && standby.Status().Cluster.Holder == holder.Name
	})
	return holder, standby
}

// connect makes an unmodified client that prefers one server.
func (c *natsCluster) connect(first int) *nats.Conn {
	c.t.Helper()
	nc, err := nats.Connect(strings.Join(slices.Concat(c.urls[first:], c.urls[:first]), ","), nats.DontRandomize(),
		nats.Timeout(testmesh.Patience), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	must(c.t, err)
	c.t.Cleanup(nc.Close)
	return nc
}

// persist repeats a request to JetStream, which answers none during an election.
func persist[T any](t *testing.T, what string, try func(context.Context) (T, error)) (result T) {
	t.Helper()
	testmesh.Eventually(t, what, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		var err error
		result, err = try(ctx)
		return err == nil
	})
	return result
}

// bucket is that of the lease.
func (c *natsCluster) bucket() jetstream.KeyValue {
	js := jetStream(c.t, c.connect(0))
	return persist(c.t, "the bucket", func(ctx context.Context) (jetstream.KeyValue, error) { return js.KeyValue(ctx, "weir") })
}

func jetStream(t *testing.T, nc *nats.Conn) jetstream.JetStream {
	js, err := jetstream.New(nc)
	must(t, err)
	return js
}

// tally counts the messages of a subscription by their bodies.
type tally struct {
	mu   sync.Mutex
	seen map[string]int
	msgs []*nats.Msg
}

// listen joins a queue group, if one is named.
func listen(t *testing.T, nc *nats.Conn, subject, queue string) *tally {
	t.Helper()
	l := &tally{seen: map[string]int{}}
	_, err := nc.QueueSubscribe(subject, queue, l.add)
	must(t, err)
	must(t, nc.FlushTimeout(testmesh.Patience))
	return l
}

func (l *tally) add(msg *nats.Msg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[string(msg.Data)]++
	l.msgs = append(l.msgs, msg)
}

func (l *tally) count(body string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen[body]
}

func (l *tally) all() []*nats.Msg {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.msgs)
}

func (l *tally) wantNoneTwice(t *testing.T, what string) {
	t.Helper()
	for _, msg := range l.all() {
		if n := l.count(string(msg.Data)); n > 1 {
			t.Fatalf("%s: %q on %s came %d times, want once", what, msg.Data, msg.Subject, n)
		}
	}
}

// reach publishes until a message arrives, since interest takes a moment to spread. It returns that message.
func reach(t *testing.T, from *nats.Conn, msg nats.Msg, to *tally) *nats.Msg {
	t.Helper()
	mark := nats.NewInbox()
	var found *nats.Msg
	sent := 0
	testmesh.Eventually(t, "a message on "+msg.Subject, func() bool {
		sent++
		msg.Data = fmt.Appendf(nil, "%s %d", mark, sent)
		must(t, from.PublishMsg(&msg))
		all := to.all()
		if at := slices.IndexFunc(all, func(m *nats.Msg) bool { return strings.HasPrefix(string(m.Data), mark) }); at >= 0 {
			found = all[at]
		}
		return found != nil
	})
	return found
}

// ask repeats a request while there is no responder.
func ask(t *testing.T, nc *nats.Conn, subject, body string) string {
	t.Helper()
	return string(persist(t, "an answer on "+subject, func(ctx context.Context) (*nats.Msg, error) {
		return nc.RequestWithContext(ctx, subject, []byte(body))
	}).Data)
}

func echo(t *testing.T, nc *nats.Conn, subject string) {
	t.Helper()
	_, err := nc.Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond(append([]byte("re: "), msg.Data...)) })
	must(t, err)
}

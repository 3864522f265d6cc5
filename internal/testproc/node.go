//go:build linux

package testproc

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
)

// Node is a node through all its runs. Each run has new free ports, which its
// links and its clients follow.
type Node struct {
	// Process is the latest run.
	*Process
	Name string
	// Store and Config, the text of its YAML file, count from the next start.
	Store, Config string
	// Binary, if set, is another build of weir, and counts from the next start too.
	Binary string
	// HTTP makes it serve that too, from the next start.
	HTTP bool
	// Token is what the clients here log in with, if Config has users.
	Token string

	t       testing.TB
	peers   []string
	inbound []*netem.Link
	// ports is nil while the node is down.
	ports atomic.Pointer[Ports]
	// earlier holds the logs of the runs before the latest.
	earlier []byte
}

// Ports holds the HOST:PORT of each listener of a run, or nothing for one that is off.
type Ports struct{ NATS, HTTP, MQTT, link string }

// NewNode has a new store, and is not started yet.
func NewNode(t testing.TB, name string) *Node {
	n := &Node{Name: name, Store: t.TempDir(), t: t}
	showOnFailure(t, "log of node "+name, n.Log)
	t.Cleanup(n.Kill)
	return n
}

// Join makes from dial to, through an emulated link. Neither has started yet.
func Join(from, to *Node, shape netem.Shape) *netem.Link {
	link := testmesh.Proxy(from.t, "", shape)
	from.peers, to.inbound = append(from.peers, "--peer", link.Addr()), append(to.inbound, link)
	return link
}

// JoinDirectly makes from, at its next start, dial the present run of to with no emulator.
func JoinDirectly(from, to *Node) {
	from.peers = append(from.peers, "--peer", to.awaitReady().link)
}

// Start starts the nodes, and returns once each has a route to the others.
func Start(nodes ...*Node) {
	nodes[0].t.Helper()
	for _, n := range slices.Backward(nodes) {
		n.Start()
	}
	AwaitRoutes(nodes...)
}

// AwaitRoutes returns once each of nodes has a working route to the others.
func AwaitRoutes(nodes ...*Node) {
	nodes[0].t.Helper()
	for _, from := range nodes {
		for _, to := range nodes {
			testmesh.Eventually(from.t, "a route from "+from.Name+" to "+to.Name, func() bool { return from == to || from.Reaches(to) })
		}
	}
}

// Reaches reports whether the node has a working route to another.
func (n *Node) Reaches(to *Node) bool {
	n.t.Helper()
	return slices.ContainsFunc(n.Status().Routes, func(r api.Route) bool { return r.To == to.Name && !r.Degraded })
}

// Launch starts a run, and does not wait for it. Nothing can reach it.
func (n *Node) Launch() {
	n.t.Helper()
	http := "off"
	if n.HTTP {
		http = "127.0.0.1:0"
	}
	args := []string{"node", "--name", n.Name, "--store", n.Store, "--listen", "127.0.0.1:0", "--link-listen", "127.0.0.1:0", "--http", http}
	if horizon.IsZero(n.t) {
		args = append(args, "--horizon", "0")
	}
	if n.Config != "" {
		file := filepath.Join(n.t.TempDir(), "weir.yaml")
		Must(n.t, os.WriteFile(file, []byte(n.Config), 0o600))
		args = append(args, "-c", file)
	}
	if n.Process != nil {
		n.earlier = append(n.earlier, n.Stderr.String()...)
	}
	n.Process = spawn(n.t, n.Binary, append(args, n.peers...))
}

// Start returns once the node serves clients.
func (n *Node) Start() {
	n.t.Helper()
	n.Launch()
	ports := n.awaitReady()
	n.ports.Store(&ports)
	for _, l := range n.inbound {
		l.SetTarget(ports.link)
	}
}

func (n *Node) awaitReady() Ports {
	n.t.Helper()
	ready := n.Await(`msg=ready .*nats=nats://(\S+) (?:http=http://(\S+) )?(?:.*mqtt=mqtt://(\S+) )?.*link=(\S+) `)
	return Ports{NATS: ready[1], HTTP: ready[2], MQTT: ready[3], link: ready[4]}
}

// Ports fails while the node is down. Any goroutine may call it.
func (n *Node) Ports() (Ports, error) {
	if ports := n.ports.Load(); ports != nil {
		return *ports, nil
	}
	return Ports{}, errors.New("node " + n.Name + " is down")
}

// Up reports whether the node has been started, and not ended since.
func (n *Node) Up() bool { return n.ports.Load() != nil }

// withdraw keeps everybody from dialling ports that may soon be another process's.
func (n *Node) withdraw() {
	n.ports.Store(nil)
	for _, l := range n.inbound {
		l.SetTarget("")
	}
}

// Kill ends the run with SIGKILL. It fails the test if the run had failed by itself.
func (n *Node) Kill() {
	if n.t.Failed() && n.Up() && !n.hasEnded() {
		n.postMortem()
	}
	if n.withdraw(); n.Process == nil {
		return
	}
	n.Process.Kill()
	if code := n.cmd.ProcessState.ExitCode(); code > 0 {
		n.t.Errorf("node %s ended by itself, with exit code %d", n.Name, code)
	}
}

// Stop ends the run with SIGTERM.
func (n *Node) Stop() {
	n.t.Helper()
	n.withdraw()
	n.Process.Stop()
}

// Dump ends the run with SIGQUIT, and returns the stacks of its goroutines, which stay out of its log.
func (n *Node) Dump() string {
	n.withdraw()
	n.earlier = append(n.earlier, n.Stderr.String()...)
	run, logged := n.Process, len(n.Stderr.String())
	n.Process = nil
	run.signal(syscall.SIGQUIT)
	run.Thaw()
	<-run.ended
	return run.Stderr.String()[logged:]
}

// Log is that of all its runs.
func (n *Node) Log() string {
	if n.Process == nil {
		return string(n.earlier)
	}
	return string(n.earlier) + n.Stderr.String()
}

// URL is where the present run serves clients.
func (n *Node) URL() string { return "nats://" + n.ports.Load().NATS }

// Command runs a client command against the present run.
func (n *Node) Command(args ...string) *Process {
	n.t.Helper()
	return Run(n.t, append(args, "-s", n.URL())...)
}

// Dial implements nats.CustomDialer, for whichever run is up.
func (n *Node) Dial(network, _ string) (net.Conn, error) {
	ports, err := n.Ports()
	if err != nil {
		return nil, err
	}
	return net.Dial(network, ports.NATS)
}

// Client follows the node through its restarts, until the test ends.
func (n *Node) Client() *client.Client {
	n.t.Helper()
	c, err := client.Connect(n.URL(), nats.SetCustomDialer(n), nats.Token(n.Token), nats.Timeout(testmesh.Patience),
		nats.CustomReconnectDelay(func(int) time.Duration { return 20 * time.Millisecond }))
	Must(n.t, err)
	n.t.Cleanup(func() { c.Close() })
	return c
}

// Connect makes a plain connection to the present run. Any goroutine may call it.
func (n *Node) Connect(options ...nats.Option) (*nats.Conn, error) {
	usual := []nats.Option{nats.SetCustomDialer(n), nats.Token(n.Token), nats.NoReconnect(), nats.Timeout(testmesh.Patience)}
	return nats.Connect("127.0.0.1:0", append(usual, options...)...)
}

// NATS is Connect for a connection that lasts until the test or the run ends.
func (n *Node) NATS() *nats.Conn {
	n.t.Helper()
	nc, err := n.Connect()
	Must(n.t, err)
	n.t.Cleanup(nc.Close)
	return nc
}

// Status asks the present run.
func (n *Node) Status() (status api.Status) {
	n.t.Helper()
	nc, err := n.Connect()
	Must(n.t, err)
	defer nc.Close()
	reply, err := nc.Request(api.SubjectStatus, nil, testmesh.Patience)
	Must(n.t, err)
	Must(n.t, json.Unmarshal(reply.Data, &status))
	return status
}

// Durable is the subscription with a name as the node sees it, or else zero.
func (n *Node) Durable(name string) api.Durable {
	n.t.Helper()
	for _, d := range n.Status().Durable {
		if d.Name == name {
			return d
		}
	}
	return api.Durable{}
}

// Package cluster attaches a node to a NATS cluster that is not its own.
//
// The nodes that are attached contend for a lease in the cluster's key-value store. Its
// holder joins the cluster and its own server as a leaf of both, and passes messages and
// interest between them. So the rest of the node takes the cluster's clients for its own.
package cluster

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"net"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// retryAfter is the pause after a failure.
const retryAfter = 500 * time.Millisecond

// ownAddress matches the part of a socket's error that would make each attempt's look new.
var ownAddress = regexp.MustCompile(`\S+:\d+->`)

// Rights are what the node lets the cluster's clients do.
type Rights struct{ Publish, Subscribe access.Subjects }

// Node is what an attachment needs of its node.
type Node struct {
	Name string
	Log  *slog.Logger
	// Leaf joins the node's server in the account of the cluster's clients.
	Leaf func() (net.Conn, Rights, error)
	// Dial connects to it as one of them.
	Dial func() (*nodeconn.Conn, error)
	// Changed is told when the node becomes active, and when it ceases to be, with the reason.
	Changed func(active bool, reason string)
}

// Attachment is safe for concurrent use.
type Attachment struct {
	settings
	login   *login
	node    Node
	stop    context.CancelFunc
	running sync.WaitGroup

	// These belong to the goroutine of run.
	watch watch
	// share is the last that the lease has shown, and nextLeaf the leaf port to try first.
	share    string
	nextLeaf int

	mu      sync.Mutex
	status  api.Cluster
	traffic traffic
	// problems are by the subject that is captured, or for the attachment itself by "".
	problems map[string]string
}

// New reads the files of the login. No error quotes a secret.
func New(config Config) (*Attachment, error) {
	s, err := config.settled()
	if err != nil {
		return nil, err
	}
	l, err := newLogin(s)
	if err != nil {
		return nil, err
	}
	return &Attachment{
		settings: s, login: l, watch: watch{run: rand.Text()},
		status: api.Cluster{State: api.ClusterDetached}, problems: map[string]string{},
	}, nil
}

// Start does not wait for the cluster, which it keeps trying to reach until Close.
func (a *Attachment) Start(node Node) {
	var ctx context.Context
	ctx, a.stop = context.WithCancel(context.Background())
	a.node = node
	a.running.Go(func() { a.run(ctx) })
}

// Close hands the lease over. It comes after Start.
func (a *Attachment) Close() {
	a.stop()
	a.running.Wait()
}

func (a *Attachment) run(ctx context.Context) {
	for {
		err := a.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		a.update(func(s *api.Cluster) { s.State, s.Holder = api.ClusterDetached, "" })
		if a.setProblem("", err); !ctxtime.Sleep(ctx, retryAfter) {
			return
		}
	}
}

// beat is how often the lease is renewed.
func (a *Attachment) beat() time.Duration { return min(a.Lease/6, 500*time.Millisecond) }

// patience is for one request to the cluster. Several fit a lease.
func (a *Attachment) patience() time.Duration { return min(a.Lease/3, 5*time.Second) }

func (a *Attachment) update(change func(*api.Cluster)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.status)
}

// setProblem logs one that is new. Nil ends it.
func (a *Attachment) setProblem(of string, problem error) {
	var text string
	a.mu.Lock()
	was := a.problems[of]
	if delete(a.problems, of); problem != nil {
		text = ownAddress.ReplaceAllString(problem.Error(), "")
		a.problems[of] = text
	}
	a.mu.Unlock()
	if text != "" && text != was {
		a.node.Log.Warn("trouble with the cluster", "error", text)
	}
}

// Report adds to a node's status.
func (a *Attachment) Report(s *api.Status) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Cluster = new(a.status)
	s.Cluster.Received, s.Cluster.Sent = a.traffic.in, a.traffic.out
	for why, count := range a.traffic.dropped.ByName() {
		s.Dropped[why] += count
	}
	for _, of := range slices.Sorted(maps.Keys(a.problems)) {
		s.Problems = append(s.Problems, "cluster: "+a.problems[of])
	}
}

// Package adapter polls URLs into subjects, and pushes subscriptions to webhooks.
package adapter

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/internal/gateway/tray"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// logEvery is how often a failure that goes on is logged again.
const logEvery = time.Minute

// Node is what adapters need of theirs. See gateway.Node.
type Node struct {
	Dial    func(user string) (*nodeconn.Conn, error)
	Publish func(context.Context, gateway.Publication) (gateway.Accepted, error)
}

// Set is a node's adapters.
type Set struct {
	adapters []*adapter
	rack     tray.Rack
	stop     context.CancelFunc
	running  sync.WaitGroup
}

type adapter struct {
	Config
	endpoint *endpoint
	log      *slog.Logger

	mu       sync.Mutex
	status   api.Adapter
	loggedAt time.Time
	// logged is set while the log's last word on it is a failure.
	logged bool
	// events is nil unless it pushes, and has subscribed.
	events *tray.Tray
}

// New takes configurations that have been checked.
func New(configs []Config, log *slog.Logger) (*Set, error) {
	s := &Set{stop: func() {}}
	for _, c := range configs {
		e, err := newEndpoint(c)
		if err != nil {
			return nil, err
		}
		a := &adapter{Config: c, endpoint: e, log: log.With("adapter", c.Name)}
		a.status = api.Adapter{Name: c.Name, Kind: api.AdapterPoll, Host: e.origin, Subject: c.Subject}
		if c.Push != "" {
			a.status.Kind = api.AdapterPush
		}
		s.adapters = append(s.adapters, a)
	}
	return s, nil
}

// Start returns once each adapter that pushes has tried to subscribe, so that it is owed the node's first event.
func (s *Set) Start(node Node) {
	var (
		ctx   context.Context
		tried sync.WaitGroup
	)
	ctx, s.stop = context.WithCancel(context.Background())
	for _, a := range s.adapters {
		if a.Push != "" {
			tried.Add(1)
			s.running.Go(func() { (&pusher{adapter: a, node: node, rack: &s.rack}).run(ctx, sync.OnceFunc(tried.Done)) })
		}
	}
	tried.Wait()
	for _, a := range s.adapters {
		if a.Poll != "" {
			s.running.Go(func() { (&poller{adapter: a, node: node}).run(ctx) })
		}
	}
}

// Close may be called more than once.
func (s *Set) Close() error {
	s.stop()
	s.running.Wait()
	for _, a := range s.adapters {
		a.endpoint.client.CloseIdleConnections()
	}
	return nil
}

// Report adds the adapters to their node's status.
func (s *Set) Report(status *api.Status) {
	for _, a := range s.adapters {
		described, _ := a.describe()
		if status.Adapters = append(status.Adapters, described); described.Problem != "" {
			status.Problems = append(status.Problems, described.AsProblem())
		}
	}
	status.Dropped[drop.Shed.String()] += s.rack.Shed.Load()
	status.Dropped[drop.Expired.String()] += s.rack.Expired.Load()
}

// Describe is nil unless an adapter has the name.
func (s *Set) Describe(name string) (described *api.Adapter, subscribed bool) {
	for _, a := range s.adapters {
		if a.Name == name {
			status, subscribed := a.describe()
			return &status, subscribed
		}
	}
	return nil, false
}

func (a *adapter) describe() (status api.Adapter, subscribed bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if status = a.status; a.events != nil {
		status.Dropped += total(a.events.Dropped())
	}
	return status, a.events != nil
}

func total(dropped drop.Counts) uint64 { return dropped[drop.Shed] + dropped[drop.Expired] }

func (a *adapter) update(change func(*api.Adapter)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.status)
}

func (a *adapter) failed(err error, details ...any) {
	var due bool
	a.update(func(s *api.Adapter) {
		s.Failures++
		s.Problem = err.Error()
		if due = time.Since(a.loggedAt) >= logEvery; due {
			a.loggedAt, a.logged = time.Now(), true
		}
	})
	if due {
		a.log.Warn("an adapter fails", append([]any{"error", err}, details...)...)
	}
}

// worked counts events, and ends the problem.
func (a *adapter) worked(events int) {
	var recovered bool
	a.update(func(s *api.Adapter) {
		s.Events += uint64(events)
		recovered, a.logged, s.Problem = a.logged, false, ""
	})
	if recovered {
		a.log.Info("an adapter works again")
	}
}

//go:build linux

package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/testproc"
)

func setting(t *testing.T, name string, usual uint64) uint64 {
	text, ok := os.LookupEnv(name)
	if !ok {
		return usual
	}
	value, err := strconv.ParseUint(text, 10, 64)
	must(t, err)
	return value
}

func TestRandomFaultsLoseNothingOfASubscriberThatIsAway(t *testing.T) { surviveFaults(t, false) }

func TestRandomFaultsLoseNothingOfASubscriberThatStays(t *testing.T) { surviveFaults(t, true) }

func TestBeyondTheHorizon(t *testing.T) {
	t.Parallel()
	horizon.Zero(t, TestRandomFaultsLoseNothingOfASubscriberThatStays)
}

func surviveFaults(t *testing.T, stays bool) {
	t.Parallel()
	seed, count := setting(t, "WEIR_SEED", 1), setting(t, "WEIR_FAULTS", 20)
	a, b, c := testproc.NewNode(t, "a"), testproc.NewNode(t, "b"), testproc.NewNode(t, "c")
	a.Config, c.Config = "limits: {store: 16GiB}", "limits: {store: 16GiB}"
	shape := netem.Shape{Delay: 5 * time.Millisecond, Jitter: time.Millisecond}
	f := newFaults(t, seed, []*testproc.Node{a, b, c}, []link{join(a, b, shape), join(b, c, shape)})
	f.addKills(a, b, c)
	f.addCuts()
	testproc.Start(b, c)
	a.Start()
	if testproc.AwaitRoutes(a, b); !horizon.IsZero(t) {
		testproc.AwaitRoutes(a, c)
	}

	publishers := []*retrier{
		{series: series{source: "one-by-one", size: 30}, burst: 1},
		{series: series{source: "bursts", size: 200}, burst: 60},
		{series: series{source: "large", size: 20_000}, burst: 3},
	}
	r := newReader(publishers)
	ctx, cancel := context.WithCancel(t.Context())
	var publishing, reading sync.WaitGroup
	defer func() { cancel(); publishing.Wait(); reading.Wait() }()
	read := func(sub *client.Subscription) {
		reading.Go(func() {
			if err := r.read(ctx, sub); ctx.Err() == nil && err != nil {
				t.Error(err)
			}
		})
	}
	if stays {
		read(attach(t, c, "log", "plant.>"))
	} else {
		register(t, c, "log", "plant.>")
	}
	enough := make(chan struct{})
	for i, p := range publishers {
		publishing.Go(func() {
			if err := p.publish(ctx, a, rand.New(rand.NewPCG(seed, uint64(i+1))), enough); ctx.Err() == nil && err != nil {
				t.Errorf("publisher %s: %v", p.source, err)
			}
		})
	}

	f.inflict(int(count))
	waiting := a.Status().Store.Backlog
	close(enough)
	publishing.Wait()
	series{subject: "plant.last", source: "last", size: 1}.store(t, a, 0, 1)
	if !stays {
		read(attach(t, c, "log", "plant.>"))
	}
	reading.Go(func() { r.watch(t, cancel) })
	if reading.Wait(); t.Failed() {
		t.Fatalf("node a has %+v, and node c %+v", a.Durable("log"), c.Durable("log"))
	}

	var events, retries int
	for _, p := range publishers {
		if got := r.next[p.source]; got != p.acknowledged || got == 0 {
			t.Errorf("of %s came %d events, want %d and some", p.source, got, p.acknowledged)
		}
		events, retries = events+p.acknowledged, retries+p.recognised
	}
	for _, n := range f.nodes {
		awaitNoBacklog(t, n)
		expectNoDamage(t, n)
	}
	t.Logf("%d faults, %d events, %d of them stored by an attempt that got no answer; %d events were still at their origin after the last fault", count, events, retries, waiting)
}

// retrier publishes in bursts, on all priorities and several subjects. What has no answer it sends again.
type retrier struct {
	series
	burst int
	// drains is set if its node is stopped cleanly, and so says that it is unavailable.
	drains bool
	// compose, if set, makes the events in place of mixed.
	compose func(id int) *nats.Msg
	options []nats.Option
	nc      *nats.Conn
	// recognised counts the events that were stored by an attempt that got no answer.
	acknowledged, recognised int
}

func mixedSubject(id int) string { return fmt.Sprintf("plant.%d.reading", id%7) }

func (p *retrier) mixed(id int) *nats.Msg {
	if p.compose != nil {
		return p.compose(id)
	}
	m := p.message(id)
	m.Subject = mixedSubject(id)
	m.Header.Set("ce-priority", strconv.Itoa(id*7%10))
	return m
}

func (p *retrier) publish(ctx context.Context, n *testproc.Node, random *rand.Rand, enough <-chan struct{}) error {
	defer func() { p.nc.Close() }()
	for {
		if err := p.insist(ctx, n, p.acknowledged+1+random.IntN(p.burst)); err != nil {
			return err
		}
		select {
		case <-enough:
			return nil
		case <-ctx.Done():
			return nil
		case <-time.After(time.Duration(random.IntN(min(10*p.burst, 80))) * time.Millisecond):
		}
	}
}

var errWrongAnswer = errors.New("the node's answers are wrong")

// insist outlasts lost connections, but takes no refusal and no silence.
func (p *retrier) insist(ctx context.Context, n *testproc.Node, end int) error {
	for deadline := time.Now().Add(testmesh.Patience); ; time.Sleep(10 * time.Millisecond) {
		err := p.attempt(n, end)
		refusal, refused := errors.AsType[*api.Error](err)
		refused = refused && (!p.drains || refusal.Code != api.CodeUnavailable)
		if err == nil || refused || errors.Is(err, errWrongAnswer) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		p.nc.Close()
		p.nc = nil
	}
}

func (p *retrier) attempt(n *testproc.Node, end int) (err error) {
	if p.nc == nil {
		if p.nc, err = n.Connect(p.options...); err != nil {
			return err
		}
		// A kill seldom falls between a sync and its answers, so it acts as if the last of them were lost.
		tally, err := testproc.Publish(p.nc, max(p.acknowledged-p.burst, 0), p.acknowledged, p.burst, p.mixed)
		if tally.Duplicates != tally.Stored {
			return fmt.Errorf("%w: retries of the events before %d got %+v, want only duplicates", errWrongAnswer, p.acknowledged, tally)
		}
		if err != nil {
			return err
		}
	}
	tally, err := testproc.Publish(p.nc, p.acknowledged, end, p.burst, p.mixed)
	p.acknowledged, p.recognised = p.acknowledged+tally.Stored, p.recognised+tally.Duplicates
	if tally.Unowed > 0 {
		return fmt.Errorf("%w: the events before %d got %+v, want all of them owed", errWrongAnswer, p.acknowledged, tally)
	}
	return err
}

// reader wants each publisher's events once and in order, until the one from the source "last".
type reader struct {
	series   map[string]series
	next     map[string]int
	progress chan struct{}
}

func newReader(publishers []*retrier) *reader {
	r := &reader{series: map[string]series{}, next: map[string]int{}, progress: make(chan struct{}, 1)}
	for _, p := range publishers {
		r.series[p.source] = p.series
	}
	return r
}

func (r *reader) read(ctx context.Context, sub *client.Subscription) error {
	defer close(r.progress)
	for {
		m, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		m.AckAsync()
		source := m.Event.Source()
		if source == "last" {
			return nil
		}
		id := r.next[source]
		if err := r.series[source].check(m, id); err != nil {
			return err
		}
		if m.Subject != mixedSubject(id) {
			return fmt.Errorf("event %s %d came on %s, want %s", source, id, m.Subject, mixedSubject(id))
		}
		r.next[source]++
		select {
		case r.progress <- struct{}{}:
		default:
		}
	}
}

// watch gives up on a reader that gets nothing. How long it takes in all depends on the number of faults.
func (r *reader) watch(t *testing.T, giveUp func()) {
	for open := true; open; {
		select {
		case _, open = <-r.progress:
		case <-time.After(testmesh.Patience):
			t.Errorf("no event has come for %v", testmesh.Patience)
			giveUp()
			return
		}
	}
}

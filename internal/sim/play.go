package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/sim/script"
)

// Outcome is what came of a script.
type Outcome struct {
	Recoveries    []Recovery
	Subscriptions []Subscription
	Publications  []Publication
	// LongestPath is the most links that one event or routed QMEvent crossed, whether or not it arrived.
	LongestPath int
}

// Err lists the faults that the mesh had time to get over, and did not. What subscribers miss is no error.
func (o *Outcome) Err() error {
	var faults []error
	for _, after := range o.Recoveries {
		switch {
		case after.Interrupted:
		case !after.Whole:
			faults = append(faults, fmt.Errorf("delivery was still not whole %v after the faults at %v", after.Watched, after.At))
		case !after.Settled:
			faults = append(faults, fmt.Errorf("after the faults at %v, %w", after.At, after.Err()))
		}
	}
	return errors.Join(faults...)
}

// Play runs a script whose times count from now. It returns once the mesh has got over the last
// faults and events have stopped coming, and waits for each for Options.Timeout at most.
func (m *Mesh) Play(ctx context.Context, s script.Script) (Outcome, error) {
	if s.Guaranteed() && !m.options.Stores {
		return Outcome{}, errors.New("the script has a delivery guarantee, which needs Options.Stores")
	}
	if err := s.Check(m.layout()); err != nil {
		return Outcome{}, err
	}
	var (
		began, subscribers, publishers = m.now, len(m.subscribers), len(m.publishers)
		watchers                       []*watcher
	)
	m.hops = hopCounter{counting: true}
	defer func() { m.hops.counting = false }()
	for len(s) > 0 {
		together := s
		if next := slices.IndexFunc(s, func(step script.Step) bool { return step.At != s[0].At }); next >= 0 {
			together = s[:next]
		}
		if err := m.Wait(ctx, began+s[0].At-m.now); err != nil {
			return Outcome{}, err
		}
		watchers, s = m.act(together, watchers), s[len(together):]
	}
	if err := m.runUntil(ctx, never, func() bool { return len(watchers) == 0 || watchers[len(watchers)-1].over }); err != nil {
		return Outcome{}, err
	}
	if err := m.awaitEvents(ctx); err != nil {
		return Outcome{}, err
	}

	o := Outcome{Subscriptions: reportsOf(m.subscribers[subscribers:]), LongestPath: m.hops.most}
	for _, w := range watchers {
		o.Recoveries = append(o.Recoveries, w.report)
	}
	for _, p := range m.publishers[publishers:] {
		o.Publications = append(o.Publications, p.report)
	}
	return o, nil
}

// act takes the steps of one moment, and adds a watcher if some are faults.
func (m *Mesh) act(steps script.Script, watchers []*watcher) []*watcher {
	r := Recovery{At: Seconds(steps[0].At)}
	for _, step := range steps {
		switch a := step.Action.(type) {
		case script.Subscribe:
			m.subscribe(a)
		case script.Publish:
			m.publish(a)
		default:
			if len(watchers) > 0 {
				watchers[len(watchers)-1].finish(true)
			}
			r.Faults = append(r.Faults, step.Text)
			for _, n := range m.inflict(a) {
				r.Picked = append(r.Picked, n.name)
			}
		}
	}
	if len(r.Faults) > 0 {
		watchers = append(watchers, m.watch(r))
	}
	return watchers
}

// awaitEvents waits for the publishers, and then until no subscriber is missing anything, or nothing
// has come for a while. Either way it leaves time for an event that comes twice.
func (m *Mesh) awaitEvents(ctx context.Context) error {
	const patience = 30 * time.Second
	if err := m.runUntil(ctx, never, func() bool { return m.publishing == 0 }); err != nil {
		return err
	}
	began, hold := m.now, m.awaitQuiet().hold
	for len(m.subscribers) > 0 && m.now-began < m.options.Timeout {
		wait := hold
		if slices.ContainsFunc(m.subscribers, (*subscriber).waits) {
			wait += patience
		}
		if m.now-max(began, m.receivedAt) >= wait {
			break
		}
		if err := m.Wait(ctx, lookEvery); err != nil {
			return err
		}
	}
	return nil
}

package sim

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/qos"
)

// Each subscriber of a Load has loadPublishers, which send loadEvents each.
const (
	loadPublishers = 3
	loadEvents     = 3
)

// Load sums up the subscriptions that were made to see what they cost.
type Load struct {
	Subscribers int `json:"subscribers"`
	Ready       int `json:"ready"`
	// ReadyAfter is that of the slowest.
	ReadyAfter Seconds `json:"ready_after_s"`
	Published  int     `json:"published"`
	Received   int     `json:"received"`
	Doubled    int     `json:"doubled"`
}

// Whole reports whether every event came, once.
func (l *Load) Whole() bool {
	return l.Ready == l.Subscribers && l.Received == l.Published && l.Doubled == 0
}

// Load gives so many random nodes a subject each. Once all are known, other nodes publish on them.
func (m *Mesh) Load(ctx context.Context, count int) (Load, error) {
	r := m.reach()
	var subscribers []*subscriber
	for i, at := range m.samples.Perm(len(r.running))[:min(count, len(r.running))] {
		subscribers = append(subscribers, m.subscribe(script.Subscribe{Node: r.running[at].name, Subject: "sim.load." + strconv.Itoa(i)}))
	}
	for began := m.now; m.now-began < m.options.Timeout && slices.ContainsFunc(subscribers, (*subscriber).waits); {
		if err := m.Wait(ctx, lookEvery); err != nil {
			return Load{}, err
		}
	}
	for _, s := range subscribers {
		others := slices.DeleteFunc(slices.Clone(r.partWith(s.node)), func(n *node) bool { return n == s.node })
		for _, at := range m.samples.Perm(len(others))[:min(loadPublishers, len(others))] {
			m.publish(script.Publish{
				Node: others[at].name, Subject: s.Subject, Count: loadEvents, Every: time.Second, Offer: qos.Offer{Priority: qos.DefaultPriority},
			})
		}
	}
	if err := m.awaitEvents(ctx); err != nil {
		return Load{}, err
	}
	l := Load{Subscribers: len(subscribers)}
	for _, s := range reportsOf(subscribers) {
		if s.Ready {
			l.Ready++
		}
		l.ReadyAfter = max(l.ReadyAfter, s.ReadyAfter)
		l.Published, l.Received, l.Doubled = l.Published+s.Published, l.Received+s.Received, l.Doubled+s.Doubled
	}
	return l, nil
}

package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/sim/script"
)

// maxListed bounds a Subscription's paths, and its reasons.
const maxListed = 16

// Delivery is one event at one subscriber. A query's result has no Number or Latency, and counts in no Subscription.
type Delivery struct {
	// Node and Name are the subscription's.
	Node, Name      string
	Source, Subject string
	// Number counts the events of one publish action, from 1.
	Number  int
	Data    string
	Latency time.Duration
	// Path runs from the publisher's node to the subscriber's.
	Path []string
}

// Subscription is what came of a subscribe action.
type Subscription struct {
	Node    string `json:"node"`
	Subject string `json:"subject"`
	Name    string `json:"name,omitempty"`
	// Ready says that every node it could reach came to know it, ReadyAfter it was made.
	Ready      bool    `json:"ready"`
	ReadyAfter Seconds `json:"ready_after_s"`
	// Published counts the events on its subject since it was made. Missing are
	// those that it did not get, whether they were lost or it had asked to do without them.
	Published int `json:"published"`
	Received  int `json:"received"`
	Missing   int `json:"missing"`
	Doubled   int `json:"doubled"`

	MeanLatencyMS Figure `json:"mean_latency_ms"`
	MaxLatencyMS  Figure `json:"max_latency_ms"`
	// Paths are in the order of their first use.
	Paths []Path `json:"paths"`
	// Reasons holds the first that it was given of each kind.
	Reasons []string `json:"reasons,omitempty"`
}

// Path counts the events that came one way.
type Path struct {
	Nodes  []string `json:"path"`
	Events int      `json:"events"`
}

// subscriber acts as `weir sub` does: it outlives its node, and then subscribes again.
type subscriber struct {
	script.Subscribe
	node *node
	// id is the subscription's in the present run of the node.
	id     uint64
	madeAt time.Duration
	report Subscription

	expected, got runs.Set
	latencies     time.Duration
	causes        []string
	// receipts holds the latest, of which the last unacknowledged are new.
	receipts       []string
	unacknowledged int
}

func (m *Mesh) subscribe(a script.Subscribe) *subscriber {
	n := m.byName[a.Node]
	s := &subscriber{Subscribe: a, node: n, madeAt: m.now, report: Subscription{Node: a.Node, Subject: a.Subject, Name: a.Name, Paths: []Path{}}}
	n.subscribers, m.subscribers = append(n.subscribers, s), append(m.subscribers, s)
	if m.bySubject.Add(a.Subject, s); n.state == running {
		s.connect()
	}
	return s
}

func (s *subscriber) connect() {
	n := s.node
	sub := mesh.Subscription{Subject: s.Subject, Private: true, Name: s.Name, Need: s.Need, Advise: func(v api.Verdict) { s.explain(v.Cause, v.Reason) }}
	var err error
	if sub.Durable() {
		s.id, _, err = n.core.Attach(n.enter(), sub, 0, s.latestReceipts())
	} else {
		s.id, err = n.core.Subscribe(n.enter(), 0, sub)
	}
	if s.unacknowledged = 0; err == nil {
		err = n.core.WhenKnown(n.enter(), func() {
			if !s.report.Ready {
				s.report.Ready, s.report.ReadyAfter = true, Seconds(n.world.now-s.madeAt)
			}
		})
	}
	s.explainError(err)
}

func (s *subscriber) explain(cause, reason string) {
	if cause != "" && len(s.causes) < maxListed && !slices.Contains(s.causes, cause) {
		s.causes, s.report.Reasons = append(s.causes, cause), append(s.report.Reasons, reason)
	}
}

func (s *subscriber) explainError(err error) {
	if err != nil {
		s.explain(err.Error(), err.Error())
	}
}

func (s *subscriber) expect(id uint64) {
	s.expected.Add(id, id)
	if s.report.Published++; !s.got.Has(id) {
		s.report.Missing++
	}
}

func (s *subscriber) waits() bool {
	return s.node.state == running && (s.report.Missing > 0 || !s.report.Ready)
}

func (s *subscriber) receive(e *event.Event, receipt string) {
	m, r := s.node.world, &s.report
	found, path := attrs.Of(e), append(slices.Clone(e.Via), s.Node)
	m.receivedAt = m.now
	m.hops.note(len(e.Via))
	if receipt != "" {
		s.receipts = append(s.latestReceipts(), receipt)
		s.unacknowledged++
	}
	id, _ := strconv.ParseUint(string(found.ID), 10, 64)
	if id == 0 || id > uint64(len(m.events)) || m.events[id-1].publisher.Subject != e.Subject {
		if tell := m.options.Delivered; tell != nil {
			tell(Delivery{Node: s.Node, Name: s.Name, Source: string(found.Source), Subject: e.Subject, Data: string(e.Body), Path: path})
		}
		return
	}
	sent := m.events[id-1]
	latency := m.now - sent.at
	if tell := m.options.Delivered; tell != nil {
		tell(Delivery{s.Node, s.Name, sent.publisher.Source, e.Subject, sent.number, string(e.Body), latency, path})
	}
	if s.got.Has(id) {
		r.Doubled++
		return
	}
	if s.got.Add(id, id); s.expected.Has(id) {
		r.Missing--
	}
	r.Received++
	s.latencies += latency
	r.MeanLatencyMS, r.MaxLatencyMS = milliseconds(s.latencies)/Figure(r.Received), max(r.MaxLatencyMS, milliseconds(latency))
	if i := slices.IndexFunc(r.Paths, func(p Path) bool { return slices.Equal(p.Nodes, path) }); i >= 0 {
		r.Paths[i].Events++
	} else if len(r.Paths) < maxListed {
		r.Paths = append(r.Paths, Path{path, 1})
	}
}

func (s *subscriber) latestReceipts() []string {
	return s.receipts[max(len(s.receipts)-api.MaxWindow, 0):]
}

func (s *subscriber) acknowledge() {
	for n := s.node; s.unacknowledged > 0; {
		receipts := s.receipts[len(s.receipts)-s.unacknowledged:]
		s.unacknowledged = 0
		s.explainError(n.core.Acknowledge(n.enter(), receipts, nil, s.explainError))
	}
}

func reportsOf(subscribers []*subscriber) (reports []Subscription) {
	for _, s := range subscribers {
		r := s.report
		r.Paths = slices.Clone(r.Paths)
		reports = append(reports, r)
	}
	return reports
}

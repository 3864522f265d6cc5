package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

const (
	pageBits = 4096
	// flowPages is how far back a flow knows which numbers it has seen: two
	// million events, in 256 KiB at most. An older one counts as overtaken.
	flowPages = 512
	// maxSeries, or twice as many, publishers and subjects are kept in order in a flow.
	maxSeries = 1 << 15
	maxFlows  = 1 << 14
	// A flow that is idle for rememberFlows is forgotten by its receiver. Its
	// sender waits longer, so that numbers never start again within a flow.
	rememberFlows     = time.Hour
	rememberNumbering = 24 * time.Hour
)

// numbering counts the events that we have sent to one node.
type numbering struct {
	last   [qos.MaxPriority + 1]uint64
	usedAt time.Duration
	// sealed keeps the numbers for good, as their receiver does.
	sealed bool
}

func (n *Node) number(destination string, priority int) uint64 {
	s := n.sent[destination]
	if s == nil {
		s = new(numbering)
		n.sent[destination] = s
	}
	s.usedAt = n.now
	s.last[priority]++
	return s.last[priority]
}

type flowKey struct {
	instance uint64
	priority int
}

// flow is what has come to us from one run of one node at one priority.
type flow struct {
	// pages has a bit for each number seen. A full page is nil.
	pages map[uint64]*page
	// open is the page in use, or nil, and openIndex its key.
	open                   *page
	openIndex              uint64
	lowest, highest, count uint64
	// latest and earlier hold the highest number of each series.
	latest, earlier map[uint64]uint64
	usedAt          time.Duration
	merge           merge
	// sealedBy is the origin, if any event was confidential. Then the flow is never
	// forgotten while that runs, so that a relay cannot repeat one. Numbers up to floor are past.
	sealedBy string
	floor    uint64
}

type page struct {
	bits [pageBits / 64]uint64
	set  int
}

func (n *Node) flowOf(e *event.Event) *flow {
	key := flowKey{e.Instance, e.Priority}
	f := n.flows[key]
	if f == nil {
		if len(n.flows) >= maxFlows {
			n.forgetFlowsIdleFor(0)
		}
		f = &flow{pages: map[uint64]*page{}, latest: map[uint64]uint64{}}
		n.flows[key] = f
	}
	if e.Group != "" {
		f.sealedBy = e.Via[0]
	}
	return f
}

// admit records a number, and says why its event must not be delivered.
func (f *flow) admit(now time.Duration, seq uint64, series func() uint64) drop.Reason {
	f.usedAt = now
	if f.count == 0 {
		f.lowest, f.highest = seq, seq
	}
	index := seq / pageBits
	if seq <= f.floor && f.floor > 0 {
		return drop.Duplicate
	}
	if !f.remembers(seq) {
		return drop.Overtaken
	}
	p := f.pageAt(index)
	word, bit := seq%pageBits/64, uint64(1)<<(seq%64)
	if p == nil || p.bits[word]&bit != 0 {
		return drop.Duplicate
	}
	p.bits[word] |= bit
	if p.set++; p.set == pageBits {
		f.pages[index], f.open = nil, nil
	}
	f.count++
	f.lowest, f.highest = min(f.lowest, seq), max(f.highest, seq)

	if seq == f.highest && f.lowest == 1 && f.missing() == 0 {
		return drop.None // all before it have come, so it has overtaken none
	}
	key := series()
	if seq < f.highest && max(f.latest[key], f.earlier[key]) > seq {
		return drop.Overtaken
	}
	if f.latest[key] = seq; len(f.latest) > maxSeries {
		if clear(f.earlier); f.earlier == nil {
			f.earlier = map[uint64]uint64{}
		}
		f.earlier, f.latest = f.latest, f.earlier
	}
	return drop.None
}

func (f *flow) pageAt(index uint64) *page {
	if f.open != nil && f.openIndex == index {
		return f.open
	}
	p, known := f.pages[index]
	if !known {
		p = new(page)
		f.pages[index] = p
		for old := range f.pages {
			if old+flowPages <= index {
				delete(f.pages, old)
			}
		}
	}
	f.open, f.openIndex = p, index
	return p
}

// remembers reports whether a number is recent enough to be told from a duplicate.
func (f *flow) remembers(seq uint64) bool { return seq/pageBits+flowPages > f.highest/pageBits }

// missing counts the gaps between the first and the last number seen.
func (f *flow) missing() uint64 { return f.highest - f.lowest + 1 - f.count }

func (n *Node) forgetFlows() {
	n.forgetFlowsIdleFor(rememberFlows)
	for name, s := range n.sent {
		if n.now-s.usedAt > rememberNumbering && (!s.sealed || len(n.sent) > maxMembers) {
			delete(n.sent, name)
		}
	}
}

func (n *Node) forgetFlowsIdleFor(idle time.Duration) {
	spared := 0
	for key, f := range n.flows {
		if n.now-f.usedAt < idle {
			continue
		}
		if m := n.members[f.sealedBy]; f.sealedBy != "" && (m == nil || m.life.Instance == key.instance) && spared < maxFlows/2 {
			if spared++; f.floor < f.highest {
				f.floor, f.pages, f.open, f.latest, f.earlier = f.highest, map[uint64]*page{}, nil, map[uint64]uint64{}, nil
			}
			continue
		}
		if f.sealedBy != "" {
			n.opener.Reset() // the grants of its origin's former run
		}
		n.tally.Missing += f.missing()
		delete(n.flows, key)
	}
}

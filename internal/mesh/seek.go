package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// A seek is the search of last resort: a flood over the links that meet its terms. It needs
// neither map nor overlay, so it finds what a scout cannot, such as a wider or a second path.

const (
	// A node passes on so many copies of one seek, each better than those before.
	maxSeekCopies = 6
	maxSeeks      = 1 << 13
	rememberSeeks = time.Minute
	// maxSeekBytes holds the longest subject and two of the longest paths.
	maxSeekBytes = 40 << 10
	// A node starts twenty seeks a second, after a burst of a hundred.
	seekCost  = time.Second / 20
	seekBurst = 100 * seekCost
)

// passedSeek is what a node remembers of a seek: how good the copies were that it took.
type passedSeek struct {
	at     time.Duration
	copies []seekLabel
}

type seekLabel struct {
	sharedLinks, sharedNodes uint32
	cost                     uint64
	length                   time.Duration
}

func labelOf(s *wire.Seek) seekLabel {
	return seekLabel{s.SharedLinks, s.SharedNodes, s.Cost, wire.Duration(s.DelayUs) + time.Duration(len(s.Via))*hopDelay}
}

// beats is true unless the other has a lower price, or is clearly shorter.
func (a seekLabel) beats(b seekLabel) bool {
	price := cmp.Or(cmp.Compare(a.sharedLinks, b.sharedLinks), cmp.Compare(a.sharedNodes, b.sharedNodes), cmp.Compare(a.cost, b.cost))
	return price <= 0 && a.length-a.length/20 <= b.length
}

// seek reports false if this node has started too many of late.
func (n *Node) seek(s *wire.Seek) bool {
	if !n.seekBudget.spend(n.now, seekCost, seekBurst) {
		return false
	}
	s.Id = cmp.Or(s.Id, n.config.Rand.Uint64())
	n.seeks[s.Id] = &passedSeek{at: n.now, copies: []seekLabel{{}}}
	n.spreadSeek(s)
	return true
}

func (n *Node) receiveSeek(s *wire.Seek) {
	if len(s.Via) == 0 || len(s.Via) >= event.MaxHops || s.SizeVT() > maxSeekBytes || slices.Contains(s.Via, n.name()) {
		return
	}
	passed, label := n.seeks[s.Id], labelOf(s)
	switch {
	case passed == nil && len(n.seeks) >= maxSeeks:
		n.control.dropped[lostSeeks]++
		return
	case passed == nil:
		passed = &passedSeek{at: n.now}
		n.seeks[s.Id] = passed
	case s.Stories != nil || len(passed.copies) >= maxSeekCopies || slices.ContainsFunc(passed.copies, func(l seekLabel) bool { return l.beats(label) }):
		return
	}
	passed.copies = append(passed.copies, label)
	found := &wire.Routed{From: n.name(), To: s.Via[0], Ask: s.Id, Path: wayBack(s.Via), Kind: &wire.Routed_Found{Found: &wire.Found{Stories: s.Stories != nil}}}
	if s.To == n.name() {
		n.passRouted(found)
		return
	}
	if n.hasStories(s.Stories) {
		found.Sender = n.self.record
		n.passRouted(found)
	}
	if !n.retiring {
		n.spreadSeek(s)
	}
}

func (n *Node) spreadSeek(s *wire.Seek) {
	via, avoided := append(slices.Clip(s.Via), n.name()), slices.Index(s.Avoid, n.name())
	for _, p := range n.neighbours {
		if p.state != up || p.conn.elder() || uint64(p.bytesPerSecond) < s.BytesPerSecond || slices.Contains(s.Via, p.name) {
			continue
		}
		next := &wire.Seek{
			Id: s.Id, To: s.To, Stories: s.Stories, Via: via,
			BytesPerSecond: s.BytesPerSecond, Group: s.Group, WithinUs: s.WithinUs, CostBelow: s.CostBelow, Avoid: s.Avoid,
			DelayUs: wire.Micros(wire.Duration(s.DelayUs) + p.delay), Cost: s.Cost + uint64(n.linkCost(p)), SharedLinks: s.SharedLinks, SharedNodes: s.SharedNodes,
		}
		// Going backwards along the path to avoid is free: the two paths then swap their ends, as in disjointPaths.
		switch i := slices.Index(s.Avoid, p.name); {
		case i < 0:
		case avoided >= 0 && i == avoided+1:
			next.SharedLinks++
		case p.name != s.To && i != avoided-1:
			next.SharedNodes++
		}
		switch m := n.members[p.name]; {
		case s.WithinUs > 0 && next.DelayUs > s.WithinUs, s.CostBelow > 0 && next.Cost >= s.CostBelow, s.Group != "" && (m == nil || !m.reads(s.Group)):
		case p.conn.link.Backlog() > 16*crowdedBytes:
			n.control.dropped[lostCrowded]++
		default:
			n.sendAhead(p.conn, &wire.QMEvent{Kind: &wire.QMEvent_Seek{Seek: next}})
		}
	}
}

func (n *Node) receiveFound(r *wire.Routed, f *wire.Found) {
	if f.GetStories() {
		n.askForStories(r)
	} else if q := n.quests[r.From]; q != nil && n.seeks[r.Ask] != nil {
		n.pathFound(q, wayBack(r.Via))
	}
}

func (n *Node) forgetSeeks() {
	maps.DeleteFunc(n.seeks, func(_ uint64, s *passedSeek) bool { return n.now-s.at > rememberSeeks })
}

package mesh

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

// The census asks the nodes on the map how they are, for a console. Only a look at it
// sends questions, and all who look share the answers.

const (
	maxCounted = 128
	// A look keeps the questions going for lookFor.
	lookFor = time.Second
	// A node is asked once in censusEvery, or so seldom that each question has censusCost to itself.
	// That is a little under a second, so that who looks once a second always finds a new answer.
	censusEvery   = 900 * time.Millisecond
	censusCost    = time.Second / 16
	subjectsEvery = 4500 * time.Millisecond
	// maxUnanswered questions may be on their way by one link, not counting those to silent nodes.
	maxUnanswered = 4
	// An answer is awaited for censusPatience and a few round trips, and twice as long after each miss.
	censusPatience    = 3 * time.Second
	maxCensusPatience = time.Minute
	// An answer is shown for keepAnswer.
	keepAnswer = 30 * time.Second
)

type census struct {
	// counted is nil until somebody looks.
	counted map[string]*counted
	// order is nearest first, without this node.
	order                    []*counted
	lookUntil, subjectsUntil time.Duration
	questions                uint64
	answers                  bucket
}

// counted is one node's part in the census.
type counted struct {
	member *member
	// instance is that of the life which all this is of.
	instance uint64

	// path is the way of the last question, and awaited is set until an answer follows that.
	path             []string
	askedAt, heardAt time.Duration
	awaited          bool
	misses           int
	// arriving holds the first parts of the answer to the question numbered answering. Earlier ones are done with.
	answering uint64
	arriving  [][]byte

	previous, latest *wire.Census
	hosting          *wire.Census_Hosting
	subjects         *wire.Census_Subjects
	answeredAt       time.Duration
	subjectsAt       time.Duration
}

// look brings the census up to the map, and asks those that are due. It reports whether all on the map are counted.
func (n *Node) look(now time.Duration, subjects bool) (all bool) {
	n.now = now
	n.refresh()
	s := &n.census
	members := slices.SortedFunc(maps.Values(n.charted), n.nearestFirst)
	all, members = len(members) <= maxCounted, members[:min(len(members), maxCounted)]
	former := s.counted
	s.counted, s.order = map[string]*counted{}, nil
	for _, m := range members {
		c := former[m.name()]
		if c == nil || c.member != m || c.instance != m.life.Instance {
			c = &counted{member: m, instance: m.life.Instance, askedAt: longAgo, subjectsAt: longAgo}
		}
		if now-c.answeredAt > keepAnswer {
			c.previous, c.latest = nil, nil
		}
		if now-s.lookUntil > keepAnswer { // what it missed says nothing of today
			c.subjects, c.subjectsAt, c.awaited, c.misses = nil, longAgo, false, 0
		}
		if s.counted[m.name()] = c; m != n.self {
			s.order = append(s.order, c)
		}
	}
	if s.lookUntil = now + lookFor; subjects {
		s.subjectsUntil = s.lookUntil
	}
	own := s.counted[n.name()]
	if now-own.askedAt >= censusEvery {
		own.askedAt = now
		own.take(now, n.describe(n.name(), &wire.CensusQuestion{Hosting: hashOfHosting(own.hosting)}))
	}
	if subjects && now-own.subjectsAt >= censusEvery {
		own.subjects, own.subjectsAt = n.activity.list(now, n.self.groups, censusSubjectBytes), now
	}
	n.askDue()
	return all
}

func (n *Node) nearestFirst(a, b *member) int {
	distance := func(m *member) time.Duration {
		switch {
		case m == n.self:
			return -1
		case m.route == nil:
			return time.Hour
		}
		return m.route.Delay
	}
	return cmp.Or(cmp.Compare(distance(a), distance(b)), compareMembers(a, b))
}

// askDue lets the answers clock the questions, so that a thin link gets few.
func (n *Node) askDue() {
	s := &n.census
	every := max(censusEvery, time.Duration(len(s.order))*censusCost)
	hops := map[string]hopCensus{}
	for _, c := range s.order {
		if len(c.path) > 0 {
			hops[c.path[0]] = hops[c.path[0]].with(c)
		}
	}
	var due []*counted
	for _, c := range s.order {
		switch {
		case !c.member.routed():
			c.path = nil
		case c.awaited && !slices.Equal(c.path, c.member.route.path): // its question may be lost with the old path
			c.awaited, c.misses, due = false, 0, append(due, c)
		case c.awaited && c.overdue(n.now, hops[c.path[0]]):
			c.misses++
			n.question(c)
		case !c.awaited && n.now-c.askedAt >= every:
			due = append(due, c)
		}
	}
	slices.SortStableFunc(due, func(a, b *counted) int { return cmp.Compare(a.askedAt, b.askedAt) })
	for _, c := range due {
		if hop := c.member.route.path[0]; hops[hop].unanswered < maxUnanswered {
			n.question(c)
			hops[hop] = hops[hop].with(c)
		}
	}
}

// hopCensus sums up the nodes that are asked by one link.
type hopCensus struct {
	unanswered int
	heardAt    time.Duration
	// answeredTo is when the latest question was asked that has been answered.
	answeredTo time.Duration
}

func (h hopCensus) with(c *counted) hopCensus {
	if h.heardAt = max(h.heardAt, c.heardAt); !c.awaited {
		h.answeredTo = max(h.answeredTo, c.askedAt)
	} else if c.misses == 0 {
		h.unanswered++
	}
	return h
}

// overdue is false while the answers to earlier questions still trickle in.
func (c *counted) overdue(now time.Duration, hop hopCensus) bool {
	since := max(c.askedAt, c.heardAt)
	if hop.answeredTo <= c.askedAt {
		since = max(since, hop.heardAt)
	}
	return now-since > min((censusPatience+8*c.member.route.Delay)<<min(c.misses, 5), maxCensusPatience)
}

func (n *Node) question(c *counted) {
	s := &n.census
	s.questions++
	c.path, c.askedAt, c.awaited = c.member.route.path, n.now, true
	n.sendAside(c.member, nil, &wire.CensusNote{Number: s.questions, Question: &wire.CensusQuestion{
		Hosting: hashOfHosting(c.hosting), Subjects: n.now < s.subjectsUntil && n.now-c.subjectsAt >= subjectsEvery,
	}})
}

// receiveCensus takes the answer to an earlier question too, which on a thin link may be the only one to come.
func (n *Node) receiveCensus(from *member, note *wire.CensusNote) {
	c := n.census.counted[from.name()]
	if c == nil || c.member != from || !c.awaited || note.Number > n.census.questions {
		return
	}
	if note.Index == 0 && note.Number >= c.answering {
		c.answering, c.arriving = note.Number, nil
	}
	if note.Number != c.answering || int(note.Index) != len(c.arriving) {
		return
	}
	if note.Index >= note.Parts || note.Parts > maxCensusBytes/censusPartBytes+1 || len(note.Part) > censusPartBytes {
		n.control.dropped[lostMalformed]++
		return
	}
	if c.arriving, c.heardAt = append(c.arriving, note.Part), n.now; note.Index+1 < note.Parts {
		return
	}
	answer := readCensus(slices.Concat(c.arriving...), note.Compressed)
	if c.answering, c.arriving = note.Number+1, nil; answer == nil {
		n.control.dropped[lostMalformed]++
		return
	}
	c.take(n.now, answer)
	if n.refresh(); n.now < n.census.lookUntil {
		n.askDue()
	}
}

// readCensus is nil if the text is none.
func readCensus(text []byte, compressed bool) *wire.Census {
	var err error
	if compressed {
		text, err = link.Expand(text)
	}
	answer := new(wire.Census)
	if err != nil || len(text) > maxCensusBytes || answer.UnmarshalVT(text) != nil {
		return nil
	}
	return answer
}

func (c *counted) take(now time.Duration, answer *wire.Census) {
	c.previous, c.latest, c.answeredAt, c.awaited, c.misses = c.latest, answer, now, false, 0
	if answer.Hosting != nil {
		c.hosting = answer.Hosting
	}
	if answer.Subjects != nil {
		c.subjects, c.subjectsAt = answer.Subjects, now
	}
}

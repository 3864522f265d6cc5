package sched

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/minheap"
)

// MaxStarted bounds the events of one level that are partly sent, and with
// that the memory in which the receiver puts them together.
const MaxStarted = 4

const (
	// fairAfter is the wait beyond which publishers take turns. Below it events
	// go in order of arrival, as a NATS client that uses several subjects expects.
	fairAfter = 100 * time.Millisecond
	// quantumBytes is a publisher's turn.
	quantumBytes = 512
	// Events with a deadline get urgentShare bytes for each byte of the others,
	// so that a flood of them starves nobody, and may save up urgentBurstBytes.
	urgentShare      = 3
	urgentBurstBytes = 64 << 10
)

// class holds the events of one level.
type class struct {
	level          int
	load           Load
	oldest, newest *Item
	streams        map[uint64]*stream
	turn           *stream // in a ring of all streams
	urgent         minheap.Heap[*stream]
	urgentDebt     int
	started        []*Item
	picked         pick
	spares         *spares
}

// pick is the ground on which next chose an item, and so whom charge bills.
type pick uint8

const (
	byArrival pick = iota
	byTurn
	byDeadline
)

// stream holds the events of one publisher, and exists only while some wait.
type stream struct {
	minheap.Place // in class.urgent
	key           uint64
	head, tail    *Item
	prev, next    *stream
	creditBytes   int
	due           time.Duration
}

func (c *class) add(it *Item) {
	if it.older = c.newest; it.older == nil {
		c.oldest = it
	} else {
		it.older.newer = it
	}
	c.newest = it

	key := it.Stream()
	if s := c.streams[key]; s != nil {
		it.stream, it.ahead = s, s.tail
		s.tail.behind = it
		s.tail = it
		return
	}
	s := c.spares.stream()
	s.key, s.head, s.tail, s.creditBytes = key, it, it, quantumBytes
	it.stream = s
	if c.streams == nil {
		c.streams = map[uint64]*stream{}
	}
	c.streams[key] = s
	if c.turn == nil {
		c.turn, s.prev, s.next = s, s, s
	} else {
		s.prev, s.next = c.turn.prev, c.turn
		s.prev.next, s.next.prev = s, s
	}
	c.rank(s)
}

func (c *class) remove(it *Item) {
	if it.older == nil {
		c.oldest = it.newer
	} else {
		it.older.newer = it.newer
	}
	if it.newer == nil {
		c.newest = it.older
	} else {
		it.newer.older = it.older
	}
	if it.started {
		c.started = slices.DeleteFunc(c.started, func(other *Item) bool { return other == it })
	}

	s := it.stream
	if it.behind == nil {
		s.tail = it.ahead
	} else {
		it.behind.ahead = it.ahead
	}
	if it.ahead == nil {
		s.head = it.behind
		c.rank(s)
	} else {
		it.ahead.behind = it.behind
	}
	it.stream, it.older, it.newer, it.ahead, it.behind = nil, nil, nil, nil, nil

	if s.head == nil {
		delete(c.streams, s.key)
		s.prev.next, s.next.prev = s.next, s.prev
		if s.next == s {
			c.turn = nil
		} else if c.turn == s {
			c.turn = s.next
		}
		c.spares.keepStream(s)
	}
}

// rank files a stream under the deadline of its head, after that has changed.
func (c *class) rank(s *stream) {
	c.urgent.Remove(s)
	if s.head != nil && s.head.Due() != event.Never {
		s.due = s.head.Due()
		c.urgent.Put(s)
	}
}

func (c *class) next(now time.Duration, pieceBytes int) *Item {
	it := c.choose(now)
	if !it.started && len(c.started) >= MaxStarted && it.Size() > pieceBytes {
		if c.picked == byTurn {
			c.turn = c.turn.next // or the turn would stay with a stream that cannot use it
		}
		return c.started[0]
	}
	return it
}

func (c *class) choose(now time.Duration) *Item {
	for c.urgent.Len() > 0 && c.urgent.First().due < now {
		c.urgent.Pop() // late already: it takes its turn with the rest
	}
	switch {
	case c.urgent.Len() > 0 && c.urgentDebt < urgentBurstBytes:
		c.picked = byDeadline
		return c.urgent.First().head
	case now-c.oldest.queued < fairAfter:
		c.picked = byArrival
		return c.oldest
	}
	c.picked = byTurn
	for c.turn.creditBytes <= 0 {
		c.turn.creditBytes += quantumBytes
		c.turn = c.turn.next
	}
	return c.turn.head
}

func (c *class) charge(it *Item, n int) {
	if c.picked == byDeadline {
		c.urgentDebt += n
		return
	}
	c.urgentDebt = max(0, c.urgentDebt-urgentShare*n)
	if c.picked == byTurn {
		it.stream.creditBytes -= n
	}
}

// Before orders streams by the deadlines of their heads.
func (s *stream) Before(other *stream) bool { return s.due < other.due }

package mesh

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/qos"
)

func liveLane(priority int) int    { return 2 * priority }
func backlogLane(priority int) int { return 2*priority + 1 }

// consumer is what a durable subscription has handed over, and in which order it goes on.
type consumer struct {
	window int
	// pace is nil if the client has fixed its window.
	pace *ackPace
	// backlog holds, for each priority's live lane, the last number that was waiting when the client came.
	backlog [qos.MaxPriority + 1]uint64
	// out holds the sizes of the events that await their acknowledgement, and load their sums by priority.
	out  map[slot]int
	load [qos.MaxPriority + 1]struct{ events, bytes int }
}

// slot is an event's place in the store, which its receipt names.
type slot struct {
	queue, number uint64
	lane          int
}

func (s slot) receipt() string {
	text := append(strconv.AppendUint(make([]byte, 0, 32), s.queue+uint64(s.lane), 36), '-')
	return string(strconv.AppendUint(text, s.number, 36))
}

func parseReceipt(receipt string) (s slot, ok bool) {
	before, after, _ := strings.Cut(receipt, "-")
	flow, flowErr := strconv.ParseUint(before, 36, 64)
	number, err := strconv.ParseUint(after, 36, 64)
	return slot{queue: flow - flow%store.Lanes, lane: int(flow % store.Lanes), number: number}, flowErr == nil && err == nil
}

// SubjectOf is that of the durable subscription that a receipt is for, or empty if there is none.
func (n *Node) SubjectOf(receipt string) string {
	if s, _ := parseReceipt(receipt); n.accounts[s.queue] != nil && n.accounts[s.queue].durable != nil {
		return n.accounts[s.queue].subscription().Subject
	}
	return ""
}

func parseReceipts(receipts []string) ([]slot, error) {
	if len(receipts) > api.MaxWindow {
		return nil, fmt.Errorf("the request has %d receipts; send at most %d at a time", len(receipts), api.MaxWindow)
	}
	slots := make([]slot, len(receipts))
	for i, receipt := range receipts {
		var ok bool
		if slots[i], ok = parseReceipt(receipt); !ok {
			return nil, fmt.Errorf("%.64q is no receipt; give the value of an event's %s header", receipt, api.HeaderReceipt)
		}
	}
	return slots, nil
}

func newConsumer(q *store.Queue, window int) consumer {
	c := consumer{window: window, out: map[slot]int{}}
	if window == 0 {
		c.window, c.pace = api.DefaultWindow, new(ackPace)
	}
	for priority := range c.backlog {
		c.backlog[priority] = q.Last(liveLane(priority))
	}
	return c
}

// ackPace widens the window of a quick client to what it acknowledges in
// paceSpan. So an alarm never waits much longer than that in the client's buffer.
type ackPace struct {
	since time.Duration
	acks  int
}

const (
	paceSpan       = 50 * time.Millisecond
	maxPacedWindow = 4096
)

func (c *consumer) followPace(now time.Duration) {
	if p := c.pace; p != nil && now-p.since >= paceSpan {
		c.window = min(max(int(time.Duration(p.acks)*paceSpan/(now-p.since)), api.DefaultWindow), maxPacedWindow)
		*p = ackPace{since: now}
	}
}

// hasRoom leaves out the lower priorities, so that they never keep a higher one waiting at the node.
func (c *consumer) hasRoom(priority int) bool {
	events, bytes := 0, 0
	for _, load := range c.load[priority:] {
		events, bytes = events+load.events, bytes+load.bytes
	}
	return events < c.window && bytes < api.MaxWindowBytes
}

func (c *consumer) forget(s slot) {
	if size, ok := c.out[s]; ok {
		if delete(c.out, s); c.pace != nil {
			c.pace.acks++
		}
		c.load[s.lane/2].events--
		c.load[s.lane/2].bytes -= size
	}
}

// serveClient hands over the highest priority first, and within it what is live before the backlog.
func (n *Node) serveClient(d *durable) {
	if !d.attached() || d.receiver.Paused {
		return
	}
	n.adviseLosses(d.receiver)
	d.client.followPace(n.now)
	for priority := qos.MaxPriority; priority >= 0; priority-- {
		for d.client.hasRoom(priority) {
			w, lane, reading := d.next(priority)
			if reading || w.Item != nil && !n.handOverKept(d, w, lane) {
				return
			}
			if w.Item == nil {
				break
			}
		}
	}
}

func (d *durable) next(priority int) (w store.Waiting, lane int, reading bool) {
	live, behind := liveLane(priority), backlogLane(priority)
	if d.inOrder() {
		w, reading = d.queue.First(live, 1, store.End)
		return w, live, reading
	}
	if w, reading = d.queue.First(live, d.client.backlog[priority]+1, store.End); w.Item != nil || reading {
		return w, live, reading
	}
	w, reading = d.queue.First(live, 1, d.client.backlog[priority])
	other, readingOther := d.queue.First(behind, 1, store.End)
	if w.Item == nil || other.Item != nil && other.Taken < w.Taken {
		return other, behind, reading || readingOther
	}
	return w, live, readingOther
}

// handOverKept is not ok if the driver takes nothing now.
func (n *Node) handOverKept(d *durable, w store.Waiting, lane int) (ok bool) {
	r, at := d.receiver, slot{d.queue.ID(), w.Number, lane}
	if n.stale(w.Event) {
		d.queue.Lose(lane, w.Number, drop.Expired)
		return true
	}
	s := n.sight(r, w.Event)
	if n.tooOld(s, w.Event) != "" {
		d.queue.Lose(lane, w.Number, drop.Expired)
		return true
	}
	if n.driver.HandOver(w.Event, r.Id, at.receipt()) != drop.None {
		return false // it is tried again within a second
	}
	w.TakeOut()
	c := &d.client
	c.out[at] = w.Size()
	c.load[lane/2].events++
	c.load[lane/2].bytes += w.Size()
	if _, again := d.again[at]; again {
		n.tally.Resent++
		return true
	}
	a := &arrival{Event: w.Event}
	n.inTime(r, s, a)
	n.delivered(w.Event, a.late)
	n.noteDelivery(s)
	return true
}

// takeBack keeps for the next client what this one has not acknowledged.
func (n *Node) takeBack(d *durable) {
	clear(d.again)
	for s := range d.client.out {
		d.again[s] = struct{}{}
	}
	for lane := range store.Lanes {
		d.queue.PutBack(lane, runs.Set{{First: 1, Last: store.End}})
	}
	d.client = consumer{}
}

// Acknowledge lets go of the events that a client has dealt with, or has found
// expired. It calls done once that is on disk.
func (n *Node) Acknowledge(now time.Duration, receipts, expired []string, done func(error)) error {
	n.now = now
	handled, err := parseReceipts(receipts)
	if err != nil {
		return err
	}
	stale, err := parseReceipts(expired)
	if err != nil {
		return err
	}
	n.acknowledge(handled, drop.None)
	n.acknowledge(stale, drop.Expired)
	n.WhenStored(done)
	n.flushPost()
	return nil
}

func (n *Node) acknowledge(slots []slot, lost drop.Reason) {
	var numbers runs.Set
	for i, s := range slots {
		a := n.accounts[s.queue]
		if a == nil || a.durable == nil {
			continue // it has been removed
		}
		a.durable.client.forget(s)
		n.markDue(a)
		if lost != drop.None {
			a.queue.Lose(s.lane, s.number, lost)
			continue
		}
		if numbers.Add(s.number, s.number); i+1 == len(slots) || slots[i+1].queue != s.queue || slots[i+1].lane != s.lane {
			a.queue.Done(s.lane, numbers)
			numbers = numbers[:0]
		}
	}
}

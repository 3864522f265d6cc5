package sched

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

const (
	modelLimit = 12 * kib
	modelPiece = 512
)

// waiter is an event that should be in the queue.
type waiter struct {
	event.Copy
	sentBytes int
}

type dropped struct {
	event.Copy
	why drop.Reason
}

// model follows a queue with a plain list, from which an event goes only when
// the queue reports it, and only for a reason that holds.
type model struct {
	queue   *Queue
	now     time.Duration
	waiting []*waiter // by arrival
	drops   []dropped // not judged yet
}

func (m *model) index(t *rapid.T, e *event.Event) int {
	i := slices.IndexFunc(m.waiting, func(w *waiter) bool { return w.Event == e })
	if i < 0 {
		t.Fatal("an event came out twice")
	}
	return i
}

func (m *model) remove(i int) { m.waiting = slices.Delete(m.waiting, i, i+1) }

func (m *model) bytes() (n int) {
	for _, w := range m.waiting {
		n += max(w.Size(), minCharge)
	}
	return n
}

func (m *model) top() int {
	top := -1
	for _, w := range m.waiting {
		top = max(top, w.Priority)
	}
	return top
}

func (m *model) push(t *rapid.T) {
	c := spec{
		name:       rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "subject"),
		priority:   rapid.SampledFrom([]int{4, 4, 4, 4, 0, 9}).Draw(t, "priority"),
		size:       rapid.SampledFrom([]int{1500, 900, 0, 300, 4000}).Draw(t, "size"),
		maxLatency: rapid.SampledFrom([]time.Duration{0, 0, 20 * ms, 300 * ms, time.Minute}).Draw(t, "maxLatency"),
		validity:   rapid.SampledFrom([]time.Duration{0, 0, 50 * ms, time.Second}).Draw(t, "validity"),
		supersede:  rapid.Bool().Draw(t, "supersede"),
		targets:    rapid.SampledFrom([][]event.Target{north, north, south}).Draw(t, "targets"),
	}.copyAt(m.now)
	c.Publisher = rapid.Uint64Range(0, 6).Draw(t, "publisher")
	m.queue.Push(m.now, c, c.Expires())

	at := len(m.waiting)
	for i, w := range slices.Backward(m.waiting) {
		if w.Series() != c.Series() {
			continue
		}
		if len(m.drops) > 0 && m.drops[0].why == drop.Superseded {
			if m.drops[0].Event != w.Event || !w.Supersede || w.sentBytes > 0 || !event.SameRoutes(w.Targets, c.Targets) {
				t.Fatal("the wrong event was superseded")
			}
			m.remove(i)
			if m.drops, at = m.drops[1:], len(m.waiting); w.Priority == c.Priority {
				at = i
			}
		}
		break
	}
	m.waiting = slices.Insert(m.waiting, at, &waiter{Copy: c})
	for _, d := range m.drops {
		m.shed(t, d)
	}
	m.drops = nil
}

func (m *model) shed(t *rapid.T, d dropped) {
	want := drop.Shed
	if d.Expires() < m.now {
		want = drop.Expired
	}
	if d.why != want || m.bytes() <= modelLimit {
		t.Fatalf("dropped as %v with %d bytes queued, want %v and more than %d", d.why, m.bytes(), want, modelLimit)
	}
	at := m.index(t, d.Event)
	for i, w := range m.waiting {
		spared := m.waiting[at].sentBytes > 0
		if w.Priority < d.Priority || w.Priority == d.Priority && w.sentBytes == 0 && (i < at || spared) {
			t.Fatalf("event %d was shed before event %d", at, i)
		}
	}
	m.remove(at)
}

// next checks the queue's choice, and returns it with its place in the list.
func (m *model) next(t *rapid.T) (*Item, int) {
	it := m.queue.Next(m.now, modelPiece)
	if it == nil {
		t.Skip("the queue is empty")
	}
	if it.Priority != m.top() {
		t.Fatalf("priority %d went while %d waited", it.Priority, m.top())
	}
	at := m.index(t, it.Event)
	if slices.ContainsFunc(m.waiting[:at], func(w *waiter) bool { return w.Priority == it.Priority && w.Stream() == it.Stream() }) {
		t.Fatal("an event passed an earlier one of its publisher")
	}
	if class := m.queue.classOf(it.Event); class.urgentDebt < urgentBurstBytes && len(class.started) < MaxStarted {
		if due := m.earliestDue(it.Priority); due != event.Never && it.Due() != due {
			t.Fatalf("an event due at %v went before one due at %v", it.Due(), due)
		}
	}
	return it, at
}

// earliestDue looks at each publisher's first event, if that is not late.
func (m *model) earliestDue(priority int) time.Duration {
	due, seen := event.Never, map[uint64]bool{}
	for _, w := range m.waiting {
		if w.Priority != priority || seen[w.Stream()] {
			continue
		}
		if seen[w.Stream()] = true; w.Due() >= m.now {
			due = min(due, w.Due())
		}
	}
	return due
}

func (m *model) send(t *rapid.T) {
	it, at := m.next(t)
	w := m.waiting[at]
	n := min(w.Size()-w.sentBytes, modelPiece)
	w.sentBytes += n
	last := w.sentBytes == w.Size()
	m.queue.Sent(it, n, last)
	if it.Queued() == last {
		t.Fatalf("Queued is %v after %d of %d bytes", it.Queued(), w.sentBytes, w.Size())
	}
	if last {
		m.remove(at)
	}
}

func (m *model) giveUp(t *rapid.T) {
	it, at := m.next(t)
	m.queue.Hopeless(it)
	if len(m.drops) != 1 || m.drops[0].Event != it.Event || m.drops[0].why != drop.Expired {
		t.Fatalf("got the drops %v, want this event as expired", m.drops)
	}
	m.remove(at)
	m.drops = nil
}

func (m *model) wait(t *rapid.T) {
	m.now += rapid.SampledFrom([]time.Duration{fairAfter, ms, 30 * ms, time.Second}).Draw(t, "wait")
	m.queue.Expire(m.now)
	for _, d := range m.drops {
		if d.why != drop.Expired || d.Expires() >= m.now {
			t.Fatalf("an event valid until %v was dropped as %v at %v", d.Expires(), d.why, m.now)
		}
		m.remove(m.index(t, d.Event))
	}
	m.drops = nil
	if slices.ContainsFunc(m.waiting, func(w *waiter) bool { return w.Expires() < m.now-sweepEvery }) {
		t.Fatal("an event outlived its validity by more than a sweep")
	}
}

func (m *model) extract(t *rapid.T) {
	match := func(c event.Copy) bool { return event.SameRoutes(c.Targets, south) }
	var want []*event.Event
	m.waiting = slices.DeleteFunc(m.waiting, func(w *waiter) bool {
		if match(w.Copy) {
			want = append(want, w.Event)
		}
		return match(w.Copy)
	})
	slices.SortStableFunc(want, func(a, b *event.Event) int { return b.Priority - a.Priority })
	if got := m.queue.Extract(match); !slices.EqualFunc(got, want, func(c event.Copy, e *event.Event) bool { return c.Event == e }) {
		t.Fatalf("extracted %d events, want %d by priority and arrival", len(got), len(want))
	}
}

func (m *model) check(t *rapid.T) {
	q := m.queue
	if len(m.drops) > 0 {
		t.Fatalf("an event was dropped as %v for no cause", m.drops[0].why)
	}
	if q.Len() != len(m.waiting) || q.Bytes() != m.bytes() || q.Top() != m.top() || q.Bytes() > modelLimit {
		t.Fatalf("got %d events, %d bytes and top %d; want %d, %d (at most %d) and %d",
			q.Len(), q.Bytes(), q.Top(), len(m.waiting), m.bytes(), modelLimit, m.top())
	}
	started := map[int]int{}
	for _, w := range m.waiting {
		if w.sentBytes > 0 {
			if started[w.Priority]++; started[w.Priority] > MaxStarted {
				t.Fatalf("more than %d events of priority %d are started", MaxStarted, w.Priority)
			}
		}
	}
	events, bytes, remembered := 0, 0, len(q.replaceable)
	for p := range Levels / ranks {
		load := q.Load(p)
		events, bytes = events+load.Events, bytes+load.Bytes
	}
	for _, class := range q.classes {
		remembered += len(class.streams) + class.urgent.Len() + len(class.started)
	}
	if events != q.Len() || bytes != q.Bytes() || events == 0 && remembered > 0 {
		t.Fatalf("the loads add up to %d events and %d bytes, with %d index entries; want %d and %d", events, bytes, remembered, q.Len(), q.Bytes())
	}
}

func repeated(action func(*rapid.T)) func(*rapid.T) {
	return func(t *rapid.T) {
		for range rapid.IntRange(2, 10).Draw(t, "times") {
			action(t)
		}
	}
}

func TestTheQueueKeepsItsRulesAtEveryStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := new(model)
		m.queue = New(modelLimit, func(c event.Copy, why drop.Reason) { m.drops = append(m.drops, dropped{Copy: c, why: why}) })
		sendIfAny := func(t *rapid.T) {
			if len(m.waiting) > 0 {
				m.send(t)
				m.check(t)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"": m.check, "push": m.push, "burst": repeated(m.push), "send": m.send, "flow": repeated(sendIfAny),
			"giveUp": m.giveUp, "wait": m.wait, "extract": m.extract,
		})
		for len(m.waiting) > 0 {
			sendIfAny(t)
		}
	})
}

package storetest

import (
	"bytes"
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/wire"
)

// T is the part of testing.T that rapid.T has too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Epoch is a time of day for a first start.
var Epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Owner runs a store's jobs on a virtual clock, and notes what it observes.
type Owner struct {
	*store.Store
	Disk store.Disk
	Now  time.Duration
	// Started is the time of day when Now was 0.
	Started time.Time
	Losses  map[drop.Reason]int
	Reports []string

	t T
}

// Open takes the generation from the time of day.
func Open(t T, d store.Disk, quotaBytes int64, wall time.Time) *Owner {
	t.Helper()
	generation := uint64(wall.UnixMilli())
	s, err := store.Open(d, store.Config{QuotaBytes: quotaBytes, Generation: generation, Rand: rand.New(rand.NewPCG(generation, 1))}, 0, wall)
	if err != nil {
		t.Fatalf("cannot open the store: %v", err)
	}
	o := &Owner{Store: s, Disk: d, Started: wall, Losses: map[drop.Reason]int{}, t: t}
	s.Observe(o)
	return o
}

// Readable implements store.Observer.
func (*Owner) Readable(*store.Queue) {}

// Lost implements store.Observer.
func (o *Owner) Lost(_ *store.Queue, why drop.Reason, count int, _ *event.Event) {
	o.Losses[why] += count
}

// Damaged implements store.Observer.
func (o *Owner) Damaged(report string) { o.Reports = append(o.Reports, report) }

// Wall is the time of day.
func (o *Owner) Wall() time.Time { return o.Started.Add(o.Now) }

// Step does one job, if there is any.
func (o *Owner) Step() bool {
	job := o.Next(o.Now, o.Wall())
	if job != nil {
		job.Run(o.Disk)
		job.Finish(o.Now)
	}
	return job != nil
}

// Settle does all the jobs that are due now.
func (o *Owner) Settle() {
	o.t.Helper()
	for jobs := 0; o.Step(); jobs++ {
		if jobs > 100_000 {
			o.t.Fatalf("the store never runs out of jobs")
		}
	}
}

// Pass lets time go by, in steps of a second at most.
func (o *Owner) Pass(d time.Duration) {
	o.t.Helper()
	for end := o.Now + d; o.Now < end; {
		o.Now = min(o.Now+time.Second, end)
		o.Tick(o.Now)
		o.Settle()
	}
}

// Sync returns what WhenStored says.
func (o *Owner) Sync() (err error) {
	o.t.Helper()
	told := false
	o.WhenStored(func(e error) { told, err = true, e })
	if o.Settle(); !told {
		o.t.Fatalf("WhenStored has not answered, and the store has no job")
	}
	return err
}

// Stop leaves everything in a checkpoint.
func (o *Owner) Stop() {
	o.t.Helper()
	o.Finalize()
	if o.Settle(); !o.AtRest() || o.Failure() != nil {
		o.t.Fatalf("the store does not come to rest: %v", o.Failure())
	}
}

// Subscribe opens the queue of a durable subscription.
func (o *Owner) Subscribe(name string) *store.Queue {
	o.t.Helper()
	q, err := o.OpenQueue(&wire.Terms{Subscription: &wire.Subscription{Name: name, Subject: "a.>", ExpiryMs: 1}})
	if err != nil {
		o.t.Fatalf("cannot open a queue: %v", err)
	}
	return q
}

// Named is the queue of a subscription, or nil.
func (o *Owner) Named(name string) *store.Queue {
	for _, q := range o.Queues() {
		if q.Terms().GetSubscription().GetName() == name {
			return q
		}
	}
	return nil
}

// Event is taken now. Its body follows from its serial, so that Whole can check it.
func (o *Owner) Event(serial uint64, bodyBytes int) *event.Event {
	return &event.Event{Subject: "a.b", Serial: serial, Body: body(serial, bodyBytes), Taken: o.Now, Arrived: o.Now}
}

func body(serial uint64, size int) []byte {
	return bytes.Repeat([]byte{byte(serial), byte(serial >> 8), byte(size), byte(size >> 8)}, size/4+1)[:size]
}

// Whole reports whether an event's body is the one that Event gave it.
func Whole(e *event.Event) bool { return bytes.Equal(e.Body, body(e.Serial, len(e.Body))) }

// KeyOf is the id that Offer gives an event.
func KeyOf(serial uint64) recent.Key {
	return recent.KeyOf("a.b", nil, []byte{byte(serial), byte(serial >> 8), byte(serial >> 16), byte(serial >> 24)})
}

// Offer puts an event into lane 0 of some queues, if there is room.
func (o *Owner) Offer(e *event.Event, queues ...*store.Queue) error {
	claims := make([]store.Claim, len(queues))
	for i, q := range queues {
		claims[i].Queue = q
	}
	err := o.Room(e, claims)
	if err == nil {
		o.Put(e, claims, KeyOf(e.Serial).With(len(queues)))
	}
	return err
}

// Take removes the first event of a lane as delivered, and waits for its page if it must. It is nil if there is none.
func (o *Owner) Take(q *store.Queue, lane int) *event.Event {
	o.t.Helper()
	w, reading := q.First(lane, 1, store.End)
	for reading && o.Step() {
		w, reading = q.First(lane, 1, store.End)
	}
	if w.Item == nil {
		return nil
	}
	if !Whole(w.Event) {
		o.t.Fatalf("event %d is damaged", w.Serial)
	}
	q.Done(lane, runs.Of(w.Number))
	return w.Event
}

// Drain takes all of lane 0, and returns the serials.
func (o *Owner) Drain(q *store.Queue) (serials []uint64) {
	o.t.Helper()
	for e := o.Take(q, 0); e != nil; e = o.Take(q, 0) {
		serials = append(serials, e.Serial)
	}
	return serials
}

package mesh

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
	"github.com/weir-mesh/weir/qos"
)

// storage is a site's disk, on which each job takes syncTime.
type storage struct {
	disk     *storetest.Disk
	quota    int64
	syncTime time.Duration
	job      *store.Job
	doneAt   time.Duration
	readers  []*reader
}

func withDisk(disk *storetest.Disk, quota int64) func(*site, *Config) {
	return func(s *site, c *Config) {
		s.disk, s.quota, s.syncTime = cmp.Or(disk, storetest.New(1<<32)), cmp.Or(quota, 1<<30), 2*ms
		c.Generation = uint64(s.Wall().UnixMilli())
		var err error
		if c.Store, err = store.Open(s.disk, store.Config{QuotaBytes: s.quota, Generation: c.Generation, Rand: c.Rand}, s.clock(), s.Wall()); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
}

func (w *world) addStored(name string) *site { return w.add(name, withDisk(nil, 0)) }

func (s *site) work() {
	if s.disk == nil {
		return
	}
	if s.job != nil && s.world.now >= s.doneAt {
		s.Finish(s.clock(), s.job)
		s.job = nil
	}
	if s.job == nil {
		if s.job = s.Work(s.clock(), s.Wall()); s.job != nil {
			s.job.Run(s.disk)
			s.doneAt = s.world.now + s.syncTime
		}
	}
	for _, r := range s.readers {
		r.read()
	}
}

// reboot cuts a site's power, and starts it again on a disk, with its cables.
func (w *world) reboot(old *site, disk *storetest.Disk) *site {
	w.sites = slices.DeleteFunc(w.sites, func(other *site) bool { return other == old })
	s := w.add(old.name(), withDisk(disk, old.quota), func(_ *site, c *Config) {
		c.Groups, c.Creds, c.DurableExpiry = old.config.Groups, old.config.Creds, old.config.DurableExpiry
	})
	for _, c := range w.cables {
		for i, e := range c.ends {
			if other := c.ends[1-i]; e.site == old {
				_ = other.site.Disconnect(other.site.clock(), other.conn, errors.New("reset"))
				w.plug(c, s, other.site)
			}
		}
	}
	return s
}

// outcome is the answer to a guaranteed event.
type outcome struct {
	api.Stored
	err      error
	answered bool
}

// keep publishes with a guarantee. The body is the event's id too.
func (s *site) keep(e event.Event) *outcome {
	o := Offered{Offer: qos.Offer{Delivery: qos.ExactlyOnce, Confidentiality: e.Group}, Wall: s.Wall()}
	if e.UnixNano = o.Wall.UnixNano(); e.Twice {
		o.Paths = 2
	}
	out := new(outcome)
	s.Take(s.clock(), &e, true)
	s.Keep(&e, &o, recent.KeyOf(e.Subject, nil, e.Body), func(stored api.Stored, err error) { *out = outcome{stored, err, true} })
	return out
}

// store waits for the answer.
func (s *site) store(e event.Event) *outcome {
	out := s.keep(e)
	s.world.until("a guaranteed event is answered", func() bool { return out.answered })
	return out
}

func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	for deadline := w.now + 5*time.Minute; !holds(); w.run(ms) {
		if w.now > deadline {
			w.t.Fatalf("still not so: %s", what)
		}
	}
}

func kept(subject, body string, priority int) event.Event {
	return event.Event{Subject: subject, Body: []byte(body), Profile: event.Profile{Priority: priority}}
}

// reader is the client of a durable subscription. It keeps its receipts, as one that wants each event once does.
type reader struct {
	client
	subscription Subscription
	window       int
	// stuck acknowledges nothing.
	stuck    bool
	seen     int
	events   []delivery
	receipts []string
}

// durable makes a durable subscription, and attaches to it.
func (s *site) durable(name, subject string, flags ...string) *reader {
	s.world.t.Helper()
	r := &reader{client: client{name: name}, window: api.DefaultWindow}
	r.subscription = Subscription{
		Subject: subject, Private: true, Name: name, Need: qos.Requirement{Delivery: qos.AtLeastOnce},
		Advise: func(v api.Verdict) { r.advised = append(r.advised, v) },
	}
	for i := 0; i < len(flags); i += 2 {
		if err := r.subscription.Need.Set(flags[i], flags[i+1]); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
	known := false
	r.attach(s)
	if err := s.WhenKnown(s.clock(), func() { known = true }); err != nil {
		s.world.t.Fatalf("%v", err)
	}
	s.world.until("the subscription is known", func() bool { return known })
	return r
}

func (r *reader) attach(s *site) {
	s.world.t.Helper()
	var err error
	if r.id, _, err = s.Attach(s.clock(), r.subscription, r.window, r.receipts[max(0, len(r.receipts)-api.MaxWindow):]); err != nil {
		s.world.t.Fatalf("%v", err)
	}
	r.site, r.seen, s.readers = s, len(s.got), append(s.readers, r)
}

func (r *reader) leave() {
	s := r.site
	s.Unsubscribe(s.clock(), r.id)
	s.readers = slices.DeleteFunc(s.readers, func(other *reader) bool { return other == r })
}

func (r *reader) read() {
	s, from := r.site, len(r.receipts)
	for _, d := range s.got[r.seen:] {
		if d.to != r.id {
			continue
		}
		if r.events = append(r.events, d); !r.stuck {
			r.receipts = append(r.receipts, d.receipt)
		}
	}
	if r.seen = len(s.got); len(r.receipts) > from {
		if err := s.Acknowledge(s.clock(), r.receipts[from:], nil, func(error) {}); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
}

func (r *reader) await(count int) {
	r.site.world.t.Helper()
	r.site.world.until(r.name+" has its events", func() bool { return len(r.events) >= count })
}

func (r *reader) bodies() string { return bodiesOf(r.events) }

func bodiesOf(events []delivery) string {
	bodies := make([]string, len(events))
	for i, d := range events {
		bodies[i] = strings.TrimSpace(string(d.Body))
	}
	return strings.Join(bodies, " ")
}

func (c *client) wasTold(part string) bool {
	return slices.ContainsFunc(c.advised, func(v api.Verdict) bool { return strings.Contains(v.Cause+": "+v.Reason, part) })
}

// listed is how a site sees a durable subscription. Its Name is empty if it does not.
func (s *site) listed(name string) api.Durable {
	for _, d := range s.Durables(s.clock()) {
		if d.Name == name {
			return d
		}
	}
	return api.Durable{}
}

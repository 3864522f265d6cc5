package mesh

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// crew is the client of a pool, whose jobs all take the same time, or with erratic do so on average.
type crew struct {
	*client
	subscription Subscription
	service      time.Duration
	erratic      bool
	// freeAt is when each worker ends its last job, and open holds the jobs that have not ended.
	freeAt []time.Duration
	open   []job
	done   []job
	seen   int
	// stopped takes no notice of anything.
	stopped bool
	toldAt  time.Duration
}

type job struct {
	delivery
	began, ends time.Duration
}

func (s *site) crew(name string, workers int, service time.Duration, flags ...string) *crew {
	c := &crew{client: &client{name: name}, service: service, freeAt: make([]time.Duration, workers)}
	c.subscription = Subscription{Subject: "jobs", Private: true, Name: name, Need: qos.Requirement{Share: "jobs"}}
	for i := 0; i < len(flags); i += 2 {
		if err := c.subscription.Need.Set(flags[i], flags[i+1]); err != nil {
			s.world.t.Fatalf("%v", err)
		}
	}
	c.join(s)
	s.world.run(time.Second)
	return c
}

func (c *crew) join(s *site) {
	var err error
	if c.subscription.Durable() {
		c.id, _, err = s.Attach(s.clock(), c.subscription, 2*len(c.freeAt), nil)
	} else {
		c.id, err = s.Subscribe(s.clock(), 0, c.subscription)
	}
	if err != nil {
		s.world.t.Fatalf("%v", err)
	}
	clear(c.freeAt)
	c.site, c.seen, c.stopped, c.open = s, len(s.got), false, nil
	c.tell()
}

func (c *crew) kill() {
	c.stopped = true
	c.site.Unsubscribe(c.site.clock(), c.id)
}

func (c *crew) step() {
	s, now := c.site, c.site.world.now
	if c.stopped {
		return
	}
	changed := len(c.open) > 0 && now-c.toldAt >= 250*ms
	for _, d := range s.got[c.seen:] {
		if d.to == c.id {
			w := slices.Index(c.freeAt, slices.Min(c.freeAt))
			began, takes := max(now, c.freeAt[w]), c.service
			if c.erratic {
				takes = time.Duration(s.world.rand.ExpFloat64() * float64(takes))
			}
			c.open, c.freeAt[w], changed = append(c.open, job{d, began, began + takes}), began+takes, true
			slices.SortStableFunc(c.open, func(a, b job) int { return cmp.Compare(a.ends, b.ends) })
		}
	}
	for c.seen = len(s.got); len(c.open) > 0 && c.open[0].ends <= now; c.open, changed = c.open[1:], true {
		if c.done = append(c.done, c.open[0]); c.open[0].receipt != "" {
			_ = s.Acknowledge(s.clock(), []string{c.open[0].receipt}, nil, func(error) {}) // it is a receipt
		}
	}
	if changed {
		c.tell()
	}
}

func (c *crew) tell() {
	s, now := c.site, c.site.world.now
	load := api.LoadRequest{
		Workers: len(c.freeAt), Idle: max(len(c.freeAt)-len(c.open), 0), Jobs: len(c.open), Room: 10_000, WaitMS: milliseconds(max(slices.Min(c.freeAt)-now, 0)),
	}
	if len(c.done) > 0 {
		load.ServiceMS = milliseconds(c.service)
	}
	if c.toldAt = now; s.SetLoad(s.clock(), c.id, load) != nil {
		s.world.t.Fatalf("%s is no pool", c.name)
	}
}

// shop is a world with pools, and numbers the jobs that it sends them.
type shop struct {
	*world
	crews  []*crew
	sentAt []time.Duration
	// jobBytes is the least size of a job.
	jobBytes int
}

func (s *shop) send(from *site, guaranteed bool) {
	e := event.Event{Subject: "jobs", Body: []byte(padded(len(s.sentAt), s.jobBytes))}
	if s.sentAt = append(s.sentAt, s.now); guaranteed {
		from.keep(e)
	} else {
		from.publish(e)
	}
}

// work has each of the sites send jobs at random times.
func (s *shop) work(d time.Duration, perSecond float64, from ...*site) {
	s.during(d, ms, func() {
		for _, site := range from {
			if s.rand.Float64() < perSecond/1000 {
				s.send(site, s.crews[0].subscription.Durable())
			}
		}
		for _, c := range s.crews {
			c.step()
		}
	})
}

// tally says how many jobs were never done and how many twice, and the mean time from sending to starting.
func (s *shop) tally() (lost, twice int, wait time.Duration) {
	times := make([]int, len(s.sentAt))
	for _, c := range s.crews {
		for _, j := range c.done {
			i, _ := strconv.Atoi(strings.TrimSpace(string(j.Body)))
			times[i]++
			wait += (j.began - s.sentAt[i]) / time.Duration(len(times))
		}
	}
	for _, n := range times {
		lost, twice = lost+max(1-n, 0), twice+max(n-1, 0)
	}
	return lost, twice, wait
}

func (s *shop) expectEachOnce() time.Duration {
	s.t.Helper()
	lost, twice, wait := s.tally()
	if lost+twice > 0 {
		s.t.Fatalf("of %d jobs, %d were never done and %d twice", len(s.sentAt), lost, twice)
	}
	return wait
}

// newShop has a hub with a link of each delay to another site. They all have stores.
func newShop(t failer, seed uint64, delays ...time.Duration) (s *shop, hub *site, spokes []*site) {
	s = &shop{world: newWorld(t, seed)}
	hub = s.addStored("hub")
	for i, delay := range delays {
		spokes = append(spokes, s.addStored("n"+strconv.Itoa(i)))
		s.join(hub, spokes[i], delay)
	}
	s.run(2 * time.Second)
	return s, hub, spokes
}

func TestAJobGoesToAFarPoolOnlyWhenTheNearOneWouldTakeLonger(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 50*ms)
	near, far := hub.crew("near", 2, 20*ms), spokes[0].crew("far", 2, 20*ms)
	s.crews = []*crew{near, far}
	if s.work(10*time.Second, 20, hub); len(far.done) > 0 {
		t.Errorf("%d jobs went far from a pool that was mostly idle", len(far.done))
	}
	s.work(10*time.Second, 160, hub)
	s.work(time.Second, 0)
	if wait := s.expectEachOnce(); wait > 80*ms || len(far.done) < 500 {
		t.Errorf("the mean wait is %v, and %d jobs went far", wait, len(far.done))
	}
}

func TestAQueueOnAThinLinkCountsAsWait(t *testing.T) {
	for _, delivery := range []string{"at-most-once", "at-least-once"} {
		s, hub, spokes := newShop(t, 1, 10*ms)
		s.crews = []*crew{hub.crew("near", 1, 20*ms, "delivery", delivery), spokes[0].crew("far", 8, 20*ms, "delivery", delivery)}
		// The link carries 10 jobs a second, and the near pool does 50.
		s.cables[0].bitsPerSecond, s.jobBytes = 80e3, 1000
		s.work(time.Minute, 52, hub)
		s.work(time.Minute, 0)
		wait := s.expectEachOnce()
		if t.Logf("%s: a mean of %v, and %d of %d jobs went far", delivery, wait, len(s.crews[1].done), len(s.sentAt)); wait > 400*ms {
			t.Errorf("%s: the mean wait is %v", delivery, wait)
		}
	}
}

func TestManyPublishersDoNotHerd(t *testing.T) {
	s, _, spokes := newShop(t, 1, slices.Repeat([]time.Duration{10 * ms}, 11)...)
	s.crews = []*crew{spokes[0].crew("a", 4, 100*ms), spokes[1].crew("b", 4, 100*ms), spokes[2].crew("slow", 4, 200*ms)}
	for _, c := range s.crews {
		c.erratic = true
	}
	s.work(2*time.Minute, 10, spokes[3:]...)
	s.work(3*time.Second, 0)
	wait := s.expectEachOnce()
	t.Logf("a mean of %v until a job starts; the pools did %d, %d and %d", wait, len(s.crews[0].done), len(s.crews[1].done), len(s.crews[2].done))
	if wait > 100*ms {
		t.Errorf("the mean wait is %v", wait)
	}
}

func TestABurstIsSpreadBeforeAnyReportComes(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 200*ms, 200*ms)
	s.crews = []*crew{spokes[0].crew("small", 1, 50*ms), spokes[1].crew("large", 3, 50*ms)}
	for range 200 {
		s.send(hub, false)
	}
	s.work(5*time.Second, 0)
	if s.expectEachOnce(); len(s.crews[0].done) < 45 || len(s.crews[0].done) > 55 {
		t.Errorf("the pool with a quarter of the workers did %d of 200 jobs", len(s.crews[0].done))
	}
}

func TestLoadIsToldSeldomAndOnlyWhileThereAreJobsAndAChoice(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 50*ms, 50*ms)
	s.crews = []*crew{spokes[0].crew("a", 2, 20*ms)}
	s.crews[0].erratic = true
	var last time.Duration
	told := func(d time.Duration, perSecond float64) (loads int) {
		for range d / ms {
			s.work(ms, perSecond, hub)
			if o := hub.members["n0"].subscriptions[s.crews[0].id].outlook; o != nil && o.weighedUntil != last {
				last, loads = o.weighedUntil, loads+1
			}
		}
		return loads
	}
	if loads := told(3*time.Second, 80); loads > 0 {
		t.Errorf("a lone pool told its load %d times", loads)
	}
	s.crews = append(s.crews, spokes[1].crew("b", 2, 20*ms))
	loads := told(10*time.Second, 160)
	if t.Logf("%d loads in 10 s", loads); loads == 0 || loads > 100 {
		t.Errorf("a busy pool told its load %d times in 10 s", loads)
	}
	told(2*time.Second, 0)
	if loads := told(20*time.Second, 0); loads > 0 || len(spokes[0].own.receivers[s.crews[0].id].pool.suppliers) > 0 {
		t.Errorf("an idle pool told its load %d times, or is about to", loads)
	}
}

func TestJobsOnTheirWayToAPoolThatEndsGoToAnother(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 30*ms, 200*ms)
	s.crews = []*crew{spokes[0].crew("near", 8, ms), spokes[1].crew("far", 8, ms)}
	hub.publish(event.Event{Subject: "jobs", Body: []byte("0"), Reply: "_INBOX.me"})
	s.sentAt = append(s.sentAt, s.now)
	s.crews[0].kill()
	s.work(time.Second, 200, hub)
	s.work(time.Second, 0)
	s.expectEachOnce()
	first := s.crews[1].done[slices.IndexFunc(s.crews[1].done, func(j job) bool { return j.Reply != "" })]
	if back, _ := ParseReturn(ReturnAddress(first.Event)); back.Node != "hub" || back.Inbox != "_INBOX.me" || !strings.Contains(string(first.Header), "ce-source: %2F%2Fhub%2Fjobs") {
		t.Errorf("the job came with the way back %+v and the header %q", back, first.Header)
	}

	hub.publish(event.Event{Subject: "jobs", Reply: "_INBOX.me"})
	s.crews[1].kill()
	if s.run(time.Second); len(hub.got) != 1 || api.Refusal(hub.got[0].Body) == nil || hub.got[0].Subject != "_INBOX.me" {
		t.Errorf("the caller of a job with no pool got %q", bodiesOf(hub.got))
	}
}

func TestGuaranteedJobsForAPoolThatEndsAndIsNotDurableGoToAnother(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 30*ms, 200*ms)
	s.crews = []*crew{spokes[0].crew("near", 64, 0), spokes[1].crew("far", 64, 0)}
	for i := range 500 {
		if s.send(hub, true); i == 200 {
			s.crews[0].kill()
		}
		s.work(ms, 0)
	}
	s.work(3*time.Second, 0)
	if s.expectEachOnce(); len(hub.creditors["n0"]) > 0 {
		t.Error("the pool that has ended still has an account")
	}
}

func TestAPoolThatHangsOrIsCutOffIsAvoided(t *testing.T) {
	for _, fault := range []string{"hangs", "cut"} {
		s, hub, spokes := newShop(t, 1, 5*ms, 50*ms)
		s.crews = []*crew{spokes[0].crew("near", 2, 20*ms), spokes[1].crew("far", 2, 20*ms)}
		s.work(2*time.Second, 20, hub)
		s.crews[0].stopped, s.cables[0].silent = fault == "hangs", fault == "cut"
		s.work(30*time.Second, 20, hub)
		s.work(time.Second, 0)
		if lost, twice, _ := s.tally(); lost > len(s.sentAt)/10 || twice > 0 {
			t.Errorf("%s: of %d jobs, %d were never done and %d twice", fault, len(s.sentAt), lost, twice)
		}
	}
}

func TestOnlyAPoolWhoseRequirementHoldsIsPicked(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 20*ms)
	s.crews = []*crew{hub.crew("low", 4, ms, "where", "value < 10"), spokes[0].crew("any", 4, ms)}
	other, plain := spokes[0].crew("other", 4, ms, "share", "other"), spokes[0].require("jobs")
	for range 30 {
		s.send(hub, false)
		s.work(50*ms, 0)
	}
	if s.expectEachOnce(); len(s.crews[0].done) != 10 || len(other.got()) != 30 || len(plain.got()) != 30 {
		t.Errorf("the pool with a filter did %d jobs, another share got %d, and a subscriber %d", len(s.crews[0].done), len(other.got()), len(plain.got()))
	}
}

func TestAGuaranteedJobIsKeptForOnePoolAndADurableOneIfThereIsAny(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 10*ms)
	s.crews = []*crew{hub.crew("here", 1, 10*ms), spokes[0].crew("there", 1, 10*ms)}
	burst := func() {
		for range 40 {
			s.send(hub, true)
			s.work(ms, 0)
		}
		s.work(2*time.Second, 0)
		s.expectEachOnce()
	}
	if burst(); len(s.crews[0].done) == 0 || len(s.crews[1].done) == 0 {
		t.Errorf("the pools did %d and %d jobs", len(s.crews[0].done), len(s.crews[1].done))
	}
	s.crews = append(s.crews, spokes[0].crew("durable", 1, 10*ms, "delivery", "at-least-once"))
	if burst(); len(s.crews[2].done) != 40 {
		t.Errorf("the durable pool did %d of 40 jobs", len(s.crews[2].done))
	}
}

func TestAClustersDurableSubscriptionIsNotCalledAPool(t *testing.T) {
	for share, isPool := range map[string]bool{"jobs": true, api.ClusterShare(api.ClusterPrefix+"7", "log"): false} {
		_, hub, spokes := newShop(t, 1, 10*ms)
		c := hub.crew("log", 1, ms, "delivery", "at-least-once", "share", share)
		spokes[0].crew("log", 1, ms, "delivery", "at-least-once", "share", share)
		if why := c.why(); strings.Contains(why, "other pools") != isPool || (len(hub.ownPools()) > 0) != isPool {
			t.Errorf("share %s: the reason is %q, and the node's pools are %v", share, why, hub.ownPools())
		}
		c.kill()
		c.subscription.Subject = "other"
		if _, _, err := hub.Attach(hub.clock(), c.subscription, 1, nil); err == nil || strings.Contains(err.Error(), "--share") != isPool {
			t.Errorf("share %s: another subject under its name gives %v", share, err)
		}
	}
}

func TestANewPoolTakesOverPartOfABacklog(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 10*ms, 10*ms)
	s.crews = []*crew{spokes[0].crew("old", 1, 100*ms, "delivery", "at-least-once")}
	for range 300 {
		s.send(hub, true)
	}
	s.work(time.Second, 0)
	s.crews = append(s.crews, spokes[1].crew("new", 1, 100*ms, "delivery", "at-least-once"))
	s.work(18*time.Second, 0)
	s.expectEachOnce()
}

func TestWithExactlyOnceAJobStaysOnItsPoolsNode(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 5*ms, 50*ms)
	s.crews = []*crew{spokes[0].crew("a", 1, time.Hour, "delivery", "exactly-once"), spokes[1].crew("b", 1, ms, "delivery", "exactly-once")}
	s.send(hub, true)
	s.work(time.Second, 0)
	s.crews[0].kill()
	if s.work(3*reassignAfter, 0); len(s.crews[1].done) > 0 {
		t.Error("the job went to another node")
	}
	s.crews = append(s.crews, spokes[0].crew("c", 1, ms, "delivery", "exactly-once"))
	s.work(2*time.Second, 0)
	s.expectEachOnce()
}

func TestGuaranteedJobsAreAllDoneByThePoolThatIsLeft(t *testing.T) {
	s, hub, spokes := newShop(t, 1, 5*ms, 5*ms, 40*ms)
	for i, site := range spokes {
		s.crews = append(s.crews, site.crew("p"+strconv.Itoa(i), 2, 30*ms, "delivery", "at-least-once"))
	}
	s.work(2*time.Second, 60, hub)
	s.crews[0].kill()
	s.cables[1].silent = true
	s.work(3*time.Second, 60, hub)
	s.work(40*time.Second, 0)
	if lost, _, _ := s.tally(); lost > 0 || hub.status().Store.Backlog+spokes[0].status().Store.Backlog > 0 {
		t.Errorf("%d jobs were never done, or some are still kept", lost)
	}
}

func TestNoGuaranteedJobIsLostThroughAnyFaults(t *testing.T) {
	for seed := range 6 {
		s, hub, spokes := newShop(t, uint64(seed), 3*ms, 8*ms)
		faults := s.rand.Perm(6)
		for _, site := range []*site{spokes[0], spokes[1], hub} {
			s.crews = append(s.crews, site.crew("p", 1, 60*ms, "delivery", "at-least-once"))
		}
		for _, fault := range faults {
			s.work(time.Duration(500+s.rand.IntN(7000))*ms, 40, hub)
			switch c := s.crews[fault%2]; {
			case fault < 2:
				c.join(s.reboot(c.site, c.site.disk.Crash()))
			case fault < 4 && c.stopped:
				c.join(c.site)
			case fault < 4:
				c.kill()
			default:
				s.cables[fault%2].silent = true
			}
		}
		for _, c := range s.cables {
			s.mendCable(c)
		}
		lost := 1
		for end := s.now + 2*time.Minute; lost > 0 && s.now < end; lost, _, _ = s.tally() {
			s.work(time.Second, 0)
		}
		if lost > 0 {
			t.Errorf("seed %d, faults %v: %d of %d jobs were never done", seed, faults, lost, len(s.sentAt))
		}
	}
}

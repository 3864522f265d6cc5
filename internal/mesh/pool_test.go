package mesh

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

func pooled(_ *site, c *Config) { c.Events = new(event.Pool) }

// checker is a driver that keeps no event, and sees that each has the texts of its Serial.
type checker struct {
	*site
	seen map[[2]uint64]bool
}

func textsOf(serial uint64) (header, body []byte) {
	return fmt.Appendf(nil, "NATS/1.0\r\nn: %d\r\n\r\n", serial), bytes.Repeat(strconv.AppendUint(nil, serial, 10), int(serial%7*serial%300))
}

func (c *checker) Deliver(e *event.Event, _ []string) drop.Reason { return c.DeliverTo(e, 0) }

func (c *checker) DeliverTo(e *event.Event, id uint64) drop.Reason {
	key := [2]uint64{id, e.Serial}
	if header, body := textsOf(e.Serial); !bytes.Equal(e.Header, header) || !bytes.Equal(e.Body, body) || c.seen[key] {
		c.world.t.Fatalf("%s got event %d (again: %t) with %q and %.40q", c.name(), e.Serial, c.seen[key], e.Header, e.Body)
	}
	c.seen[key] = true
	return drop.None
}

func TestNoEventIsUsedAgainWhileAnythingHoldsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		queueBytes := rapid.SampledFrom([]int{8 << 10, 16 << 20}).Draw(t, "queue")
		add := func(name string) *site {
			s := w.add(name, pooled, func(_ *site, c *Config) { c.QueueBytes = queueBytes })
			s.driver = &checker{s, map[[2]uint64]bool{}}
			return s
		}
		from, near, far, to := add("from"), add("near"), add("far"), add("to")
		w.join(from, near, ms)
		w.join(near, to, 5*ms).bitsPerSecond = 1e6
		w.join(from, far, ms)
		w.join(far, to, 30*ms)
		w.run(time.Second)
		to.subscribe(Subscription{Subject: "plain"})
		to.subscribe(Subscription{Subject: "both"})
		near.subscribe(Subscription{Subject: "both"})
		to.subscribe(Subscription{Subject: "thinned"})
		to.require("thinned", "every", "20ms")
		to.require("ordered", "order", "time", "slack", "50ms")
		to.require("filtered", "where", `subject != ""`)
		subjects := []string{"plain", "filtered", "both", "thinned", "ordered"}
		publish := func() {
			e, o := from.config.Events.New(textsOf(from.serial+1)), Offered{Sole: true, Wall: from.Wall()}
			e.Subject, e.UnixNano, o.Paths = subjects[w.rand.IntN(len(subjects))], o.Wall.UnixNano(), 1+w.rand.IntN(8)/7
			e.Supersede = w.rand.IntN(8) == 0
			from.Take(from.clock(), e, true)
			from.Publish(e, &o)
		}
		w.during(100*ms, ms, publish)
		for range rapid.IntRange(1, 3).Draw(t, "faults") {
			if c := rapid.SampledFrom(w.cables).Draw(t, "cable"); rapid.Bool().Draw(t, "reset") {
				w.reset(c)
			} else {
				c.silent = !c.silent
			}
			w.during(rapid.SampledFrom([]time.Duration{100 * ms, 1300 * ms}).Draw(t, "for"), 4*ms, publish)
		}
		if !slices.ContainsFunc(w.sites, func(s *site) bool { return s.tally.Delivered > 0 }) {
			t.Fatalf("nothing was delivered")
		}
	})
}

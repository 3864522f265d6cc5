package mesh

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// restart gives a site a new life, and connects it afresh.
func (w *world) restart(s *site) {
	config := s.config
	config.Generation, config.Rand = config.Generation+1, rand.New(rand.NewPCG(w.rand.Uint64(), 0))
	s.Node = New(s.clock(), config, s)
	for _, c := range w.cables {
		for i, e := range c.ends {
			if other := c.ends[1-i]; e.site == s {
				_ = other.site.Disconnect(other.site.clock(), other.conn, errors.New("reset"))
				w.plug(c, c.ends[0].site, c.ends[1].site)
				break
			}
		}
	}
}

// heal ends a silence with a new connection.
func (w *world) heal(c *cable) {
	c.silent = false
	w.reset(c)
}

func TestASourceThatStoppedDuringAnOutageDoesNotWinAfterIt(t *testing.T) {
	w, control, g := gauges(t, 5*ms, 5*ms)
	g[1].quality = steady(0.5)
	sub := control.require("level", "sources", "1")
	w.read(2*time.Second, g)
	g[0].cable.silent, g[0].stopped = true, true
	w.read(10*time.Second, g)
	began := w.now
	w.heal(g[0].cable)
	w.read(time.Minute, g)
	if nodes, gap := sub.since(began); nodes != "g1" || gap > 400*ms || w.now-sub.got()[len(sub.got())-1].at > time.Second {
		t.Errorf("events came from %q with a gap of %v; why says\n%s", nodes, gap, sub.why())
	}
}

func TestASourceThatIsGoneAfterItsNodesRestartGivesUpItsPlace(t *testing.T) {
	w, control, g := gauges(t, 5*ms, 5*ms)
	g[1].quality = steady(0.5)
	sub := control.require("level", "sources", "1")
	w.read(2*time.Second, g)
	g[0].stopped = true
	w.restart(g[0].site)
	w.read(time.Minute, g)
	if nodes, _ := sub.since(w.now - 58*time.Second); nodes != "g1" {
		t.Errorf("events came from %q; why says\n%s", nodes, sub.why())
	}
	g[0].stopped = false
	w.read(2*time.Second, g)
	sub.explains(t, "g0 delivering", "g1 standby")
}

func TestAPublisherFirstSeenAfterItsNodeIsLostHasNoRoute(t *testing.T) {
	w, field, relay, c := twoNodes(t, ms)
	control := w.add("control")
	w.join(relay, control, 10*ms).bitsPerSecond = 100e3
	w.run(2 * time.Second)
	sub := control.require("x")
	control.require("bulk")
	field.meet(control)
	for range 200 {
		relay.send("bulk", strings.Repeat("1", 1000), "priority", "9")
	}
	field.send("x", "1")
	w.run(100 * ms)
	c.silent = true
	w.run(time.Minute)
	sub.explains(t, "a rejected gd route")
}

func TestOrderBySourceResumesAfterAPartitionThatOutlastsTheMap(t *testing.T) {
	w, a, b, c := twoNodes(t, 10*ms)
	sub := b.require("x", "order", "source")
	publish := a.counting("x")
	w.during(5*time.Second, 10*ms, publish)
	w.run(time.Second)
	c.silent = true
	w.run(rememberMembers + time.Minute)
	w.heal(c)
	w.run(3 * time.Second)
	w.during(time.Second, 10*ms, publish)
	w.run(time.Second)
	if got := len(sub.got()); got != 600 {
		t.Errorf("%d events came, of 600; why says\n%s", got, sub.why())
	}
}

func TestAnEventThatCrossesAnywayDoesNotTakeAnothersTurn(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	thinned := b.require("*", "max-rate", "2")
	b.require("busy")
	busy := a.counting("busy")
	w.during(time.Second, 100*ms, busy)
	a.send("rare", "rare")
	w.during(10*time.Second, 100*ms, busy)
	if got := thinned.bodies(); !strings.Contains(got, "rare") {
		t.Errorf("it got only %q", got)
	}
}

func TestAnEventThatCrossesAnywayKeepsItsPlaceInTheOrder(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	ordered := b.require("*", "max-rate", "2", "order", "source")
	b.require("z")
	for i, subject := range []string{"x", "y", "z"} {
		a.send(subject, strconv.Itoa(i), "source", "/s")
	}
	if w.run(3 * time.Second); ordered.bodies() != "0 1 2" {
		t.Errorf("it got %q", ordered.bodies())
	}
}

func TestThinningDoesNotExcuseAWaitForTheLink(t *testing.T) {
	for _, thinning := range [][]string{{"max-rate", "100"}, {"max-bandwidth", "100kB"}} {
		w, a, b, c := twoNodes(t, 10*ms)
		c.bitsPerSecond = 100e3
		sub := b.require("x", append(thinning, "max-latency", "200ms")...)
		b.require("bulk")
		for range 50 {
			a.send("bulk", strings.Repeat("1", 1000), "priority", "9")
		}
		began := w.now
		a.send("x", "1")
		w.run(10 * time.Second)
		for _, d := range sub.got() {
			t.Errorf("with %v, an event was delivered after %v", thinning, d.at-began)
		}
	}
}

func TestWhyExplainsARejectionThatOneEventInterrupted(t *testing.T) {
	w, a, b, _ := twoNodes(t, 10*ms)
	sub := b.require("x", "period", "1m")
	a.send("x", "0")
	w.run(100 * ms)
	a.send("x", "1", "period", "1m")
	w.run(100 * ms)
	w.during(10*time.Second, 100*ms, a.counting("x"))
	sub.explains(t, "a rejected ps period")
}

func TestALinkThatWasOnlyJustWideEnoughIsTriedAgain(t *testing.T) {
	for _, growth := range []float64{1.01, 1.02, 1.03, 1.04, 1.05} {
		w, a, b, c := twoNodes(t, 10*ms)
		c.bitsPerSecond = 8 * 100e3
		first := b.require("other", "min-bandwidth", "200kB")
		recorded := a.peers["b"].bytesPerSecond
		b.Unsubscribe(b.clock(), first.id)
		sub := b.require("x", "min-bandwidth", strconv.FormatInt(recorded*101/100, 10))
		c.bitsPerSecond *= growth
		publish := a.counting("x")
		w.during(20*time.Second, time.Second, publish)
		c.bitsPerSecond *= 10
		w.during(3*time.Minute, time.Second, publish)
		sub.explains(t, "a delivering")
	}
}

func TestAChangeLostInAnOutageStillPassesTheDeadband(t *testing.T) {
	w, a, b, c := twoNodes(t, 10*ms)
	sub := b.require("x", "deadband", "5")
	a.send("x", "0")
	w.run(time.Second)
	c.silent = true
	w.during(time.Minute, time.Second, func() { a.send("x", "100") })
	w.heal(c)
	w.during(time.Minute, time.Second, func() { a.send("x", "100") })
	if got := sub.bodies(); got != "0 100" {
		t.Errorf("it got %q; why says %s", got, sub.why())
	}
}

func TestEverySubscriptionDeliversAgainOnceThingsAreCalm(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, control, g := gauges(t, 5*ms)
		relay, far := w.add("relay"), w.add("far")
		g = append(g, &gauge{site: far, quality: steady(0.6)}, &gauge{site: relay, quality: steady(0.9)})
		w.join(far, relay, 20*ms)
		w.join(relay, control, 10*ms)
		w.join(relay, g[0].site, 10*ms)
		offers := someOf(t, [][]string{{"period", "100ms"}, {"paths", "2"}, {"validity", "5s"}})
		var clients []*client
		named := 0
		subscribe := func() {
			flags := someOf(t, [][]string{
				{"where", "value > 1"}, {"max-latency", "300ms"}, {"max-age", "3s"}, {"min-quality", "0.5"}, {"max-rate", "5"},
				{"every", "300ms"}, {"order", "source", "time"}, {"priority", "1", "9"},
			})
			flags = append(flags, rapid.SampledFrom([][]string{nil, {"sources", "1"}, {"sources", "2"}}).Draw(t, "sources")...)
			named++
			c := &client{site: control, name: "sub" + strconv.Itoa(named)}
			sub := Subscription{Subject: "level", Private: true, Name: c.name}
			var err error
			for pair := range slices.Chunk(flags, 2) {
				err = errors.Join(err, sub.Need.Set(pair[0], pair[1]))
			}
			if err == nil {
				c.id, err = control.Subscribe(control.clock(), 0, sub)
			}
			if err != nil {
				t.Fatal(err)
			}
			clients = append(clients, c)
		}
		subscribe()
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			w.read(rapid.SampledFrom([]time.Duration{100 * ms, 100 * ms, time.Second, 4 * time.Second}).Draw(t, "pause"), g, offers...)
			c, some := w.cables[rapid.IntRange(0, len(w.cables)-1).Draw(t, "cable")], g[rapid.IntRange(0, len(g)-1).Draw(t, "gauge")]
			switch rapid.SampledFrom([]string{"subscribe", "cancel", "silence", "heal", "toggle", "restart", "restart control"}).Draw(t, "step") {
			case "subscribe":
				subscribe()
			case "cancel":
				control.Unsubscribe(control.clock(), clients[0].id)
				clients = clients[1:]
				subscribe()
			case "silence":
				c.silent = true
			case "heal":
				w.heal(c)
			case "toggle":
				some.stopped = !some.stopped
			case "restart":
				w.restart(some.site)
			default:
				w.restart(control)
				clients = nil
				subscribe()
			}
		}
		for _, c := range w.cables {
			if c.silent || c.ends[0].over || c.ends[1].over {
				w.heal(c)
			}
		}
		g[1].stopped = false
		w.read(15*time.Second, g, offers...)
		control.got = nil
		w.read(2*time.Second, g, offers...)
		for _, c := range clients {
			if len(c.got()) == 0 {
				t.Fatalf("nothing comes for %v; why says\n%s", control.self.subscriptions[c.id].Require, c.why())
			}
		}
	})
}

func TestANodeThatRestartsIsFoundOnce(t *testing.T) {
	w, a, b, c := storedPair(t)
	b.durable("log", "x")
	a.notices, c.silent = nil, true
	w.run(8 * time.Second)
	c.silent = false
	w.reboot(b, b.disk.Crash())
	w.run(time.Second)
	var kinds []NoticeKind
	for _, notice := range a.notices {
		kinds = append(kinds, notice.Kind)
	}
	if got := fmt.Sprint(kinds); got != "[LINK.LOST NODE.LOST LINK.UP NODE.UP]" {
		t.Errorf("got %s", got)
	}
}

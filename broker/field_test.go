package broker

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
)

func TestAlarmsPassALargeEvent(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, netem.Shape{BitsPerSecond: 2e6, Delay: 10 * time.Millisecond})
	sub := b.subscribe("*")
	large := noise(1 << 20)
	a.publish("image", large, "ce-priority", "1")
	eventually(t, "the image is on its way", func() bool { return a.linkTo("b").SentBytes > 20_000 })
	for i := range 3 {
		a.publish("alarm", []byte(strconv.Itoa(i)), "ce-priority", "9")
		expect(t, sub, strconv.Itoa(i))
	}
	a.publish("reading", []byte("same priority"), "ce-priority", "1")
	expect(t, sub, "same priority")
	if !bytes.Equal(next(t, sub).Data, large) {
		t.Fatal("the image came damaged")
	}
}

// The whole 2 MB takes six minutes at this rate, so the link is widened after
// a while. TestABacklogDrainsOverAThinLink in package mesh waits it out.
func TestAThinLinkStaysUpUnderABacklog(t *testing.T) {
	t.Parallel()
	shape := netem.Shape{BitsPerSecond: 50e3, Delay: 20 * time.Millisecond}
	a, b, l := pair(t, shape)
	sub := b.subscribe("log")
	const count, slow = 2000, 25
	for i := range count {
		a.publish("log", noise(1000), "N", strconv.Itoa(i))
	}
	for i := range count {
		if got := next(t, sub).Header.Get("N"); got != strconv.Itoa(i) {
			t.Fatalf("event %s came in place of %d", got, i)
		}
		if i == slow {
			if got := a.linkTo("b"); !got.Up || got.BitsPerSecond < 35e3 || got.BitsPerSecond > 65e3 {
				t.Errorf("the link is %+v, want it up at about 50 kbit/s", got)
			}
			shape.BitsPerSecond = 0
			l.SetShape(shape)
		}
	}
	if got := strings.Count(a.log.String(), "hung up"); got != 0 {
		t.Errorf("the link closed %d times", got)
	}
}

func TestALinkThatSlowsDownUnderALargeFrameIsNotSilent(t *testing.T) {
	t.Parallel()
	a, b, l := pair(t, netem.Shape{})
	sub := b.subscribe("x")
	eventually(t, "the link has grown used to speed", func() bool {
		a.publish("x", noise(1<<20))
		next(t, sub)
		return a.linkTo("b").WindowBytes > 100_000
	})
	l.SetShape(netem.Shape{BitsPerSecond: 50e3})
	sent, _ := l.Bytes()
	a.publish("x", noise(200_000))
	eventually(t, "three seconds' worth has crossed", func() bool {
		now, _ := l.Bytes()
		return now-sent > 20_000
	})
	if strings.Contains(a.log.String(), "link lost") {
		t.Error("the link was taken for lost")
	}
}

func TestALinkWithATwoSecondRoundTripComesUp(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, netem.Shape{Delay: time.Second})
	sub := b.subscribe("x")
	a.publish("x", []byte("1"))
	expect(t, sub, "1")
	if got := a.linkTo("b"); !got.Up || got.DelayMS < 999 || got.DelayMS > 1200 || strings.Contains(a.log.String(), "lost") {
		t.Errorf("the link is %+v, want it up throughout with a delay of 1 s", got)
	}
}

func TestARingRoutesRoundASilentLink(t *testing.T) {
	t.Parallel()
	for _, silent := range []int{0, 1} { // the publisher's own link, and a relay's
		t.Run(strconv.Itoa(silent), func(t *testing.T) {
			t.Parallel()
			shape := netem.Shape{Delay: 10 * time.Millisecond}
			s := []*site{newSite(t, "n0")}
			var links []*netem.Link
			for i := 1; i < 5; i++ {
				links = append(links, via(t, s[i-1], shape))
				peers := []string{links[i-1].Addr()}
				if i == 4 {
					peers = append(peers, via(t, s[0], netem.Shape{Delay: 100 * time.Millisecond}).Addr())
				}
				s = append(s, newSite(t, "n"+strconv.Itoa(i), peers...))
			}
			eventually(t, "the ring is closed", func() bool { return s[0].linkTo("n4").Up && s[0].pathTo("n2") == "n0 n1 n2" })
			sub, notices := s[2].subscribe("x"), s[2].subscribe(api.EventPrefix+"LINK.LOST.>")

			sent, last := 0, -1
			// flow publishes until done, and then reads to the end.
			flow := func(done func() bool) {
				eventually(t, "the route changes", func() bool {
					s[0].publish("x", []byte(strconv.Itoa(sent)))
					sent++
					return done()
				})
				for last < sent-1 {
					n, _ := strconv.Atoi(string(next(t, sub).Data))
					if n <= last {
						t.Fatalf("event %d came after %d", n, last)
					}
					last = n
				}
			}
			links[silent].Stall()
			flow(func() bool { return s[0].pathTo("n2") == "n0 n4 n3 n2" })
			if got := next(t, notices); got.Header.Get("ce-type") != "weir.link.lost" || !bytes.Contains(got.Data, []byte(`"peer":"n`)) {
				t.Errorf("the notice is %v %s", got.Header, got.Data)
			}
			links[silent].Resume() // what was stuck in it comes late
			flow(func() bool { return s[0].pathTo("n2") == "n0 n1 n2" })
			if dropped := s[2].status().Dropped; dropped["duplicate"] == 0 {
				t.Errorf("n2 dropped %v, want the stalled copies as duplicates", dropped)
			}
		})
	}
}

func TestAPeerComesBackWhileItsOldConnectionIsHalfOpen(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a", "z"} { // either end may be the one that decides
		hub := newSite(t, "hub")
		old := via(t, hub, netem.Shape{})
		first := newSite(t, name, old.Addr())
		settle(first, hub)
		first.subscribe("down")
		old.Stall()
		first.kill()

		again := newSite(t, name, hub.LinkAddr())
		settle(again, hub)
		up, down := hub.subscribe("up"), again.subscribe("down")
		again.publish("up", []byte("1"))
		hub.publish("down", []byte("2"))
		expect(t, up, "1")
		expect(t, down, "2")
	}
}

func TestADiallerReplacesAConnectionThatWentSilent(t *testing.T) {
	t.Parallel()
	a, b, l := pair(t, netem.Shape{})
	sub := b.subscribe("x")
	l.Abandon()
	a.publish("x", []byte("1"))
	expect(t, sub, "1")
}

func TestAHundredResetsLeakAndLoseNothing(t *testing.T) {
	a, b, l := pair(t, netem.Shape{})
	sub := b.subscribe("x")
	before := runtime.NumGoroutine()
	for i := range 100 {
		a.publish("x", []byte(strconv.Itoa(i)))
		l.Reset()
		a.publish("x", []byte("after"))
		expect(t, sub, strconv.Itoa(i), "after")
	}
	eventually(t, "the old connections are gone", func() bool {
		return a.openConnections() == 1 && b.openConnections() == 1 && runtime.NumGoroutine() <= before+2
	})
	if links := b.status().Links; len(links) != 1 || !links[0].Up {
		t.Errorf("b has the links %+v, want one", links)
	}
}

func (s *site) openConnections() int {
	s.core.enter()
	defer s.core.leave()
	return len(s.core.connections)
}

func TestTwoNodesNameEachOtherAsPeers(t *testing.T) {
	t.Parallel()
	b := newSite(t, "b")
	toA := via(t, b, netem.Shape{}) // its target is set below
	toA.Stall()
	b.kill()
	b = newSite(t, "b", toA.Addr())
	a := newSite(t, "a", b.LinkAddr())
	toA.SetTarget(a.LinkAddr())
	toA.Resume()
	toA.Reset()
	eventually(t, "both have dialled, and one connection is left", func() bool {
		sent, _ := toA.Bytes()
		return sent > 200 && a.openConnections() == 1 && b.openConnections() == 1 && len(b.status().Problems) == 0
	})
	settle(a, b)
	sub := b.subscribe("x")
	a.publish("x", []byte("1"))
	a.publish("x", []byte("2"))
	expect(t, sub, "1", "2")
}

func TestTwoNodesClaimOneName(t *testing.T) {
	t.Parallel()
	for where, dials := range map[string]int{"at the node itself": 0, "at its neighbour": 1, "far from it": 2} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			s := line(t, "pump", "relay", "control")
			sub := s[0].subscribe("x")
			twin := newSite(t, "pump", s[dials].LinkAddr())
			twin.awaitLog(`two nodes claim one name`)
			eventually(t, "the twin's status says why", func() bool {
				return strings.Contains(strings.Join(twin.status().Problems, " "), "give each node its own --name")
			})
			eventually(t, "the first keeps its place", func() bool {
				return s[2].pathTo("pump") == "control relay pump" && s[2].status().Subscriptions.Remote == 1
			})
			s[2].publish("x", []byte("1"))
			expect(t, sub, "1")
		})
	}
}

func TestAFrozenSubscriberHarmsNoOther(t *testing.T) {
	t.Parallel()
	s := line(t, "a", "b")
	healthy := s[1].subscribe("beat")
	frozen := rawClient(t, s[1], "SUB flood 1\r\n") // it never reads again
	defer frozen.Close()
	s[1].spread()

	body := make([]byte, 64<<10)
	for i := 0; s[1].status().SlowClients == 0; i++ {
		if i == 100 {
			t.Fatal("the frozen subscriber is still held after 400 MiB")
		}
		for range 64 {
			s[0].publish("flood", body)
		}
		s[0].publish("beat", []byte(strconv.Itoa(i)))
		expect(t, healthy, strconv.Itoa(i))
		call[api.FlushReply](s[0], api.SubjectFlush, api.FlushRequest{Subjects: []string{"flood"}})
	}
}

func TestASlowNeighbourHarmsNoOther(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	fast, slow := newSite(t, "fast"), newSite(t, "slow")
	relay := startSite(t, Config{
		Name: "relay", Limits: Limits{LinkQueueBytes: limit},
		Peers: []string{fast.LinkAddr(), via(t, slow, netem.Shape{BitsPerSecond: 100e3}).Addr()},
	}, time.Now)
	field := newSite(t, "field", relay.LinkAddr())
	settle(field, relay, fast, slow)
	quick, lagging := fast.subscribe("bulk"), slow.subscribe("alarm")
	slow.subscribe("bulk")

	for range 16 {
		for range 500 {
			field.publish("bulk", noise(1000))
		}
		for range 500 {
			next(t, quick)
		}
	}
	field.publish("alarm", []byte("!"), "ce-priority", "9")
	expect(t, lagging, "!")
	if queued, shed := relay.linkTo("slow").QueuedBytes, relay.status().Dropped["shed"]; queued > limit || shed < 4000 {
		t.Errorf("the relay holds %d bytes and shed %d events, want at most %d bytes and most of the 8,000", queued, shed, limit)
	}
}

func TestValidityHoldsThoughClocksDiffer(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		b := startSite(t, Config{Name: "b"}, func() time.Time { return time.Now().Add(skew) })
		l := via(t, b, netem.Shape{Delay: 100 * time.Millisecond})
		a := newSite(t, "a", l.Addr())
		settle(a, b)
		sub := b.subscribe("x")
		a.publish("x", []byte("too short for the link"), "ce-validity", "50ms")
		a.publish("x", []byte("over"), "ce-expirytime", time.Now().Add(-time.Second).Format(time.RFC3339))
		a.publish("x", []byte("valid"), "ce-validity", "1m")
		a.publish("x", []byte("unexpired"), "ce-expirytime", time.Now().Add(time.Minute).Format(time.RFC3339))
		expect(t, sub, "valid", "unexpired")
		if got := a.status().Dropped["expired"]; got != 2 {
			t.Errorf("%d events expired, want 2", got)
		}
	}
}

func TestAStalledLinkDeliversNothingStale(t *testing.T) {
	t.Parallel()
	a, b, l := pair(t, netem.Shape{})
	sub := b.subscribe("x")
	l.Stall()
	a.publish("x", []byte("stale"), "ce-validity", "500ms")
	a.publish("x", []byte("lasting"))
	eventually(t, "the link is suspect", func() bool { return a.linkTo("b").State == api.LinkSuspect })
	l.Resume()
	expect(t, sub, "lasting")
	if got := a.status().Dropped["expired"] + b.status().Dropped["expired"]; got != 1 {
		t.Errorf("%d events expired, want 1", got)
	}
	eventually(t, "the link is up again", func() bool { return a.linkTo("b").Up })
}

func TestCloseDrainsTheLinksAndSaysGoodbye(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, netem.Shape{BitsPerSecond: 4e6, Delay: 5 * time.Millisecond})
	sub, notices := b.subscribe("x"), b.subscribe(api.EventPrefix+"NODE.LOST.*")
	a.subscribe("gone")
	const count = 300
	for range count {
		a.publish("x", noise(1000))
	}
	a.flush()
	must(t, a.Close())
	for range count {
		next(t, sub)
	}
	if got := next(t, notices); !bytes.Contains(got.Data, []byte(`"peer":"a"`)) {
		t.Errorf("the notice is %s", got.Data)
	}
	eventually(t, "b has no route to a", func() bool { return len(b.status().Routes) == 0 })
	if _, err := b.nc.Request("gone", nil, patience); err != nats.ErrNoResponders { //nolint:errorlint // it is not wrapped
		t.Errorf("a request to the node that left gave %v", err)
	}
}

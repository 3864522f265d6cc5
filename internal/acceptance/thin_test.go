package acceptance

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func TestDeadbandPassesOnlyChanges(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "changes", "x", qos.Requirement{Deadband: 1})
	// A change counts from the last value that passed, so a slow drift shows.
	m.sensor("field", "/gauge", "x", nil).sendValues(10, 10.5, 10.75, 11, 10.25, 9.5, 9.75, 20)
	sub.expect("10", "11", "9.5", "20")
	m.awaitWithheld("field", "filtered", 4)
}

func TestDeadbandComparesItsFieldForEachPublisher(t *testing.T) {
	m := startPair(t)
	sub := m.subscribe("control", "changes", "x", qos.Requirement{Deadband: 5, Field: "level"})
	one, two := m.sensor("field", "/1", "x", nil), m.sensor("field", "/2", "x", nil)
	one.publish(one.event("a", []byte(`{"level":50,"value":0}`)))
	sub.expect("a")
	two.publish(two.event("b", []byte(`{"level":51,"value":0}`)))
	sub.expect("b")
	one.publish(one.event("c", []byte(`{"level":54,"value":100}`)), one.event("d", []byte(`{"level":55,"value":100}`)))
	sub.expect("d")
}

// However slow the machine, a rate bounds the count by the time that has passed.
func TestThinningKeepsItsRateAndTheNewest(t *testing.T) {
	const events, noiseBytes, interval = 100, 3000, 250 * time.Millisecond
	for name, need := range map[string]qos.Requirement{
		"max-rate":      {MaxRate: float64(time.Second / interval)},
		"max-bandwidth": {MaxBandwidth: noiseBytes * int64(time.Second/interval)},
		"every":         {Every: interval},
	} {
		t.Run(name, func(t *testing.T) {
			m := startPair(t)
			sub, s := m.subscribe("control", name, "x", need), m.sensor("field", "/gauge", "x", nil)
			began := time.Now()
			for _, r := range ramp(0, events, noiseBytes) {
				s.send(r)
				time.Sleep(10 * time.Millisecond)
			}
			got := sub.until(strconv.Itoa(events - 1))
			if most := 2 + int(time.Since(began)/interval); len(got) > most {
				t.Errorf("got %v, want %d events at most", got, most)
			}
			if rising := slices.DeleteFunc(ids(0, events, 1), func(id string) bool { return !slices.Contains(got, id) }); !slices.Equal(got, rising) {
				t.Errorf("got %v, want them in order and none twice", got)
			}
			m.awaitWithheld("field", "thinned", uint64(events-len(got)))
			if crossed := m.sentTo("control"); crossed != uint64(len(got)) {
				t.Errorf("%d events crossed the link, want the %d that were delivered", crossed, len(got))
			}
		})
	}
}

func TestMaxRateBoundsAllPublishersTogether(t *testing.T) {
	const perSecond = 5
	m := start(t, lab.Options{}, link("east", "control", time.Millisecond), link("west", "control", time.Millisecond))
	sub := m.subscribe("control", "slow", "x.*", qos.Requirement{MaxRate: perSecond})
	began := time.Now()
	for _, node := range []string{"east", "west"} {
		for _, subject := range []string{"x.a", "x.b"} {
			m.sensor(node, "/"+node, subject, nil).run(20*time.Millisecond, 0)
		}
	}
	seen, count := map[string]bool{}, 0
	for ; count < 15 || len(seen) < 4; count++ {
		if time.Since(began) > testmesh.Patience {
			t.Fatalf("only %v had a turn, want all four", seen)
		}
		msg := sub.next()
		seen[msg.Node+" "+msg.Subject] = true
	}
	if most := 2 + int(time.Since(began).Seconds()*perSecond); count > most {
		t.Errorf("got %d events, want %d at most", count, most)
	}
}

func TestEveryNeverRepeatsAnEvent(t *testing.T) {
	const every = 50 * time.Millisecond
	m := startPair(t)
	sub, s := m.subscribe("control", "latest", "x", qos.Requirement{Every: every}), m.sensor("field", "/gauge", "x", nil)
	s.sendValues(1)
	sub.expect("1")
	time.Sleep(5 * every)
	s.sendValues(2)
	sub.expect("2")
}

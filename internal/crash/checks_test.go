//go:build linux

package crash

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/qos"
)

// These show that the soak's checks can fail.

func TestAnAccountNamesTheEventThatWentWrong(t *testing.T) {
	for want, c := range map[string]struct {
		need qos.Requirement
		ids  []int
	}{
		"":                               {ids: []int{3, 0, 2, 1}},
		"event 1 of plant.x is lost":     {ids: []int{0, 2, 3}},
		"event 3 of plant.x is lost":     {need: qos.Requirement{Where: everyThird}, ids: []int{0}},
		"event 2 of plant.x is doubled":  {ids: []int{0, 1, 2, 2, 3}},
		"event 2 of plant.x came before": {need: qos.Requirement{Order: qos.BySource}, ids: []int{0, 2, 1, 3}},
		"event 1 of plant.x has passed":  {need: qos.Requirement{Where: everyThird}, ids: []int{0, 1, 3}},
	} {
		s := newSensor("plant.x", time.Second, 8, "delivery=exactly-once")
		s.acknowledged.Store(4)
		a := newAccount("reader", "plant.>", c.need, []*stream{s.stream}, false)
		var err error
		for _, id := range c.ids {
			if err == nil {
				err = a.take(s.subject, s.data(id))
			}
		}
		if err == nil {
			err = a.overdue(0)
		}
		if (err == nil) != (want == "") || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", c.ids, err, want)
		}
	}
}

func TestAnOutsidersAccountTakesNothingConfidential(t *testing.T) {
	s := newSensor("secret.x", time.Second, 8, "confidentiality=plant")
	for _, outsider := range []bool{false, true} {
		if err := newAccount("reader", "secret.>", qos.Requirement{}, []*stream{s.stream}, outsider).take(s.subject, s.data(0)); (err != nil) != outsider {
			t.Errorf("outsider %v: got %v", outsider, err)
		}
	}
}

func TestAMarkerIsFoundOnceWhereverTheWritesAreCut(t *testing.T) {
	text := []byte(markerPrefix + secretMarker + relayedMarker + "x" + secretMarker)
	for size := 1; size <= len(text); size++ {
		found := markers{count: map[string]int{}}
		for piece := range slices.Chunk(text, size) {
			_, _ = found.Write(piece) // it never fails
		}
		if found.count[secretMarker] != 2 || found.count[relayedMarker] != 1 {
			t.Errorf("in pieces of %d: got %v, want 2 and 1", size, found.count)
		}
	}
}

func TestOneGoroutineLeftByEveryFiftiethFaultIsNotFlat(t *testing.T) {
	for want, goroutines := range map[bool]func(fault int) int{
		true:  func(fault int) int { return min(fault, 80) + fault%7 },
		false: func(fault int) int { return 80 + fault/50 },
	} {
		var samples []sample
		for fault := range 600 {
			samples = append(samples, sample{values: []float64{float64(goroutines(fault))}})
		}
		if levels, flat := thirds(samples, 0); flat != want {
			t.Errorf("%v: flat is %v, want %v", levels, flat, want)
		}
	}
}

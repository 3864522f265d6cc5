package sim_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/placer/placertest"
	"github.com/weir-mesh/weir/internal/sim"
)

func TestTheSameSeedPlacesQueriesAlike(t *testing.T) {
	layout := generated(t, "geo", 12, 1)
	run := func() (all []api.Query, end time.Duration) {
		m := settled(t, layout, sim.Options{Seed: 1, Queries: true})
		for _, q := range placertest.Random(layout, 8, 1) {
			text, err := json.Marshal(q)
			check(t, err)
			shown, err := m.Place(t.Context(), parsed(t, text))
			check(t, err)
			all = append(all, shown)
		}
		return all, m.Now()
	}
	first, firstEnd := run()
	if second, secondEnd := run(); !reflect.DeepEqual(first, second) || firstEnd != secondEnd {
		t.Errorf("one run took %v and gave %+v, and the other %v and %+v", firstEnd, first, secondEnd, second)
	}
}

func TestAGuaranteedQueryCountsOnAcrossARestart(t *testing.T) {
	const readings = 40
	for _, victim := range []string{"b", "c"} {
		t.Run(victim, func(t *testing.T) {
			layout := table(t, "a,b,delay_ms\na,b,5\nb,c,5\n")
			var got, want []int
			m := settled(t, layout, sim.Options{Seed: 1, Stores: true, Queries: true, Delivered: func(d sim.Delivery) {
				var result struct{ Value int }
				check(t, json.Unmarshal([]byte(d.Data), &result))
				got = append(got, result.Value)
			}})
			check(t, m.Submit(t.Context(), "c", parsed(t, []byte(`{"name":"q","qos":{"delivery":"exactly-once"},"operators":{
				"in":{"type":"source","subject":"reading"},
				"count":{"type":"aggregate","in":"in","fn":"count","node":"b"},
				"out":{"type":"sink","in":"count","subject":"total"}}}`))))
			_, err := m.Play(t.Context(), scriptOf(t, layout, fmt.Sprintf(`
				0s subscribe a total --name totals --delivery exactly-once
				1s publish a reading --count %d --delivery exactly-once
				10s crash %s
				25s restart`, readings, victim)))
			check(t, err)
			check(t, m.Wait(t.Context(), time.Minute))
			for i := range readings {
				want = append(want, i+1)
			}
			if !slices.Equal(got, want) {
				t.Errorf("got the counts %v, want 1 to %d", got, readings)
			}
		})
	}
}

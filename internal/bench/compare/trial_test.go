//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/load"
)

// TestEverySystemCarriesAlarmsThroughTheLink needs ZENOH_PREFIX for Zenoh.
func TestEverySystemCarriesAlarmsThroughTheLink(t *testing.T) {
	tools, err := findTools(t.Context(), options{weir: os.Getenv("WEIR_TEST_BINARY"), zenoh: os.Getenv("ZENOH_PREFIX")}, t.TempDir(), systems)
	must(t, err)
	smoke := scenario{link: uplink, tables: []table{{name: "smoke"}}, run: firstAlarmEachWay}
	for _, r := range smoke.runBatch(t.Context(), tools, systems) {
		t.Run(r.System, func(t *testing.T) {
			if r.Skipped != "" {
				t.Skip(r.Skipped)
			}
			if r.Failed != "" || len(r.Alarms) != 2 {
				t.Fatalf("got %+v, want two alarms", r)
			}
			for _, a := range r.Alarms {
				if a.MS < milliseconds(uplink.Delay) {
					t.Errorf("an alarm took %v ms, want no less than the link's delay", a.MS)
				}
			}
		})
	}
}

func firstAlarmEachWay(t *trial) ([]result, error) {
	if _, err := t.emulate(); err != nil {
		return nil, err
	}
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	var alarms []alarm
	for _, from := range []site{plant, control} {
		if _, err := t.openFlow(b, bulkChannel(from, t.link), false); err != nil {
			return nil, err
		}
		f, err := t.openFlow(b, alarmChannel(from, t.link), true)
		if err != nil {
			return nil, err
		}
		p := lasting(setupPatience)
		first := func() int { return slices.IndexFunc(f.fates(p.From), func(a alarm) bool { return a.MS != never }) }
		if err := f.publish(p, func() bool { return first() >= 0 }); err != nil {
			return nil, err
		}
		if i := first(); i >= 0 {
			alarms = append(alarms, f.fates(p.From)[i])
		}
	}
	return []result{{Alarms: alarms}}, nil
}

func TestOnlyLightRunsGoSideBySide(t *testing.T) {
	for _, c := range []struct {
		scenario string
		serial   bool
		want     []int
	}{{"64kbit", false, []int{10}}, {"10mbit", false, []int{4, 6}}, {"100mbit", false, []int{1, 1, 1, 1, 2, 2, 2}}, {"jitter", true, []int{1, 1, 1, 1, 1, 1, 1}}} {
		chosen, err := choose("", scenarios, []string{c.scenario})
		must(t, err)
		var sizes []int
		for _, batch := range chosen[0].batches(systems, c.serial) {
			sizes = append(sizes, len(batch))
		}
		if !slices.Equal(sizes, c.want) {
			t.Errorf("%s: got batches of %v, want %v", c.scenario, sizes, c.want)
		}
	}
}

func TestPaceMakesGoodALateStart(t *testing.T) {
	now, sent := time.Now(), 0
	late := load.Period{From: now.Add(-time.Minute), To: now.Add(time.Hour)}
	must(t, pace(late, 10, func() bool { return sent >= 600 }, func(count int) error {
		if sent += count; sent < 600 && count != mostAtOnce {
			return fmt.Errorf("sent %d at once with more overdue, want %d", count, mostAtOnce)
		}
		return nil
	}))
	if due := int(time.Since(late.From).Seconds()*10) + 1; sent > due {
		t.Errorf("sent %d, want at most the %d that are due", sent, due)
	}
}

func TestBulkEventsCountUpAndCostNoAllocation(t *testing.T) {
	events, client := newEvents(bulkChannel(plant, fibre).Stream), new(natsClient)
	if _, ok := idOf(events.probe(7).attributes); ok {
		t.Error("a probe has an event's id")
	}
	want := 0
	allocations := testing.AllocsPerRun(1000, func() {
		client.pending = client.pending[:0]
		client.publish(events.next())
		if got, _ := idOf(client.pending); got != want {
			t.Fatalf("got the id %d, want %d", got, want)
		}
		want++
	})
	if allocations > 0 {
		t.Errorf("an event costs %v allocations, want none", allocations)
	}
}

func TestReadingsAreJSONWithLittlePadding(t *testing.T) {
	reading := pumpReadings(1024)
	for n := range 2 * pumps {
		if text := reading(n); len(text) != 1024 || !json.Valid(text) || text[len(text)-32] == ' ' {
			t.Fatalf("reading %d has %d bytes, want 1,024 of JSON with under 32 of padding: %q", n, len(text), text)
		}
	}
}

package mesh

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

const benchHeader = "NATS/1.0\r\nce-specversion: 1.0\r\nce-type: sensor.reading\r\nce-source: /sensors/%d\r\nce-id: %d\r\nce-time: %s\r\n\r\n"

// benchEvents have sensors publish in turn, each on a subject of its own in one of so many units.
func benchEvents(sensors, units int, header bool, body func(i int) []byte) []event.Event {
	events := make([]event.Event, max(sensors, 1000))
	for i := range events {
		sensor := i % sensors
		events[i] = event.Event{Subject: fmt.Sprintf("plant.u%d.s%d", sensor%units, sensor/units), Body: body(i)}
		if header {
			events[i].Header = fmt.Appendf(nil, benchHeader, sensor, i, epoch.Add(time.Duration(i)*1234).Format(time.RFC3339Nano))
		}
	}
	return events
}

// pump publishes the events over and over, so many in each millisecond, and counts those that the last site gets.
// One operation is an event's whole way, from its attributes to its delivery, but for sockets and NATS.
func pump(b *testing.B, w *world, events []event.Event, perMS int, profile event.Profile) (arrived int) {
	from, to := w.sites[0], w.sites[len(w.sites)-1]
	sent := 0
	publish := func() {
		like, o := &events[sent%len(events)], Offered{Offer: qos.Offer{Priority: qos.DefaultPriority}, Sole: true}
		e := from.config.Events.New(like.Header, like.Body)
		found, _ := attrs.Read(e.Header, e.Body, &o.Offer)
		e.Subject, e.Profile, o.Source, e.Publisher = like.Subject, profile, found.Source, event.PublisherOf(found.Source)
		from.Take(from.clock(), e, found.ID == nil)
		from.Publish(e, &o)
		if sent++; sent%perMS == 0 {
			w.run(ms)
			arrived += len(to.got)
			clear(to.got)
			to.got = to.got[:0]
		}
	}
	for sent < max(2*len(events), 1000*perMS) { // the link learns its rate, and the nodes their publishers
		publish()
	}
	arrived = 0
	b.ReportAllocs()
	for b.Loop() {
		publish()
	}
	return arrived
}

func benchLine(b *testing.B, names ...string) (*world, *site) {
	w := newWorld(b, 1)
	for i, name := range names {
		if s := w.add(name, pooled); i > 0 {
			w.join(w.sites[i-1], s, 0)
		}
	}
	w.run(2 * time.Second)
	return w, w.sites[len(names)-1]
}

func BenchmarkEvent(b *testing.B) {
	zeros := func(size int) func(int) []byte { return func(int) []byte { return make([]byte, size) } }
	report := func(b *testing.B, arrived int) { b.ReportMetric(100*float64(arrived)/float64(b.N), "arrived-%") }
	for _, form := range []string{"bare", "cloudevents"} {
		b.Run(form, func(b *testing.B) {
			w, to := benchLine(b, "a", "b")
			to.subscribe(Subscription{Subject: "plant.>"})
			report(b, pump(b, w, benchEvents(1, 1, form != "bare", zeros(128)), 100, event.Profile{}))
		})
	}
	b.Run("half-shed", func(b *testing.B) {
		w, to := benchLine(b, "a", "b")
		w.cables[0].bitsPerSecond, w.cables[0].delay = 100e6, 5*ms
		to.subscribe(Subscription{Subject: "plant.>"})
		report(b, pump(b, w, benchEvents(1, 1, true, zeros(1024)), 24, event.Profile{Validity: 2 * time.Second}))
	})
	for _, sensors := range []int{3500, 35_000} {
		b.Run("filtered-"+strconv.Itoa(sensors), func(b *testing.B) {
			const units = 1000
			w, to := benchLine(b, "field", "relay", "control")
			for unit := range units {
				to.require(fmt.Sprintf("plant.u%d.*", unit), "where", `value >= 10 && unit == "bar"`)
			}
			reading := func(i int) []byte { return fmt.Appendf(nil, `{"value":%d.%d,"unit":"bar"}`, i%100, i%997) }
			report(b, pump(b, w, benchEvents(sensors, units, true, reading), 35, event.Profile{}))
		})
	}
}

package mesh

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/qos"
)

// someOf draws names and values in turn.
func someOf(t *rapid.T, choices [][]string) (flags []string) {
	for _, choice := range choices {
		if rapid.IntRange(0, 4).Draw(t, choice[0]+"?") == 0 {
			flags = append(flags, choice[0], rapid.SampledFrom(choice[1:]).Draw(t, choice[0]))
		}
	}
	return flags
}

// published is what the test knows of an event, whose body is its index.
type published struct {
	at, age time.Duration
	offer   qos.Offer
}

func TestNoEventBreaksARequirementAndEachIsCountedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.Uint64().Draw(t, "seed"))
		sites := []*site{w.add("a"), w.add("b"), w.add("control")}
		control := sites[2]
		for _, s := range sites[:2] {
			c := w.join(s, control, time.Duration(rapid.IntRange(1, 60).Draw(t, "delay"))*ms)
			c.bitsPerSecond = rapid.SampledFrom([]float64{0, 30e3}).Draw(t, "rate")
		}
		w.run(2 * time.Second)
		var clients []*client
		for range rapid.IntRange(1, 4).Draw(t, "subscriptions") {
			clients = append(clients, control.require(rapid.SampledFrom([]string{"x", "*"}).Draw(t, "pattern"), someOf(t, [][]string{
				{"where", "value % 2 == 0"}, {"max-latency", "30ms", "200ms"}, {"max-age", "100ms", "2s"}, {"min-quality", "0.7"},
				{"period", "1s"}, {"max-rate", "5", "40"}, {"every", "300ms"}, {"deadband", "9"}, {"sources", "1", "2"},
				{"order", "source", "time"}, {"priority", "1", "9"},
			})...))
		}

		var all []published
		for range rapid.IntRange(1, 120).Draw(t, "events") {
			p := published{at: w.now, age: rapid.SampledFrom([]time.Duration{0, 0, time.Second}).Draw(t, "age")}
			flags := someOf(t, [][]string{{"quality", "0.5", "0.9"}, {"period", "500ms", "2s"}, {"validity", "20ms", "400ms"}, {"priority", "9"}, {"bandwidth", "10"}})
			for i := 0; i < len(flags); i += 2 {
				if err := p.offer.Set(flags[i], flags[i+1]); err != nil {
					t.Fatal(err)
				}
			}
			rapid.SampledFrom(sites).Draw(t, "from").offer(event.Event{
				Profile: event.Profile{Priority: p.offer.Priority, Validity: p.offer.Validity, Supersede: rapid.Bool().Draw(t, "supersede")},
				Subject: rapid.SampledFrom([]string{"x", "y"}).Draw(t, "subject"), Body: []byte(strconv.Itoa(len(all))),
				UnixNano: epoch.Add(p.at - p.age).UnixNano(),
			}, Offered{Offer: p.offer})
			all = append(all, p)
			w.run(time.Duration(rapid.SampledFrom([]int{0, 0, 1, 20, 150}).Draw(t, "pause")) * ms)
		}
		w.run(15 * time.Second)

		for _, c := range clients {
			checkDeliveries(t, control.self.subscriptions[c.id].need, c.got(), all)
		}
		for _, s := range sites {
			checkBalance(t, s.status())
		}
	})
}

func checkDeliveries(t *rapid.T, need qos.Requirement, got []delivery, all []published) {
	// A node takes both directions of a link to be alike, and its timers may catch up a little.
	const doubt = 15 * ms
	previous := map[uint64]delivery{}
	seen := map[int]bool{}
	for i, d := range got {
		index, _ := strconv.Atoi(string(d.Body))
		p := all[index]
		waits := need.MaxRate > 0 || need.Every > 0 || need.Order != "" || need.Sources > 0
		before, follows := previous[d.Series()]
		earlier, _ := strconv.Atoi(string(before.GetBody()))
		for what, broken := range map[string]bool{
			"once":         seen[index],
			"where":        need.Where != "" && index%2 != 0,
			"validity":     p.offer.Validity > 0 && d.at-p.at > p.offer.Validity+doubt,
			"max-latency":  need.MaxLatency > 0 && !waits && d.at-p.at > need.MaxLatency+doubt,
			"max-age":      need.MaxAge > 0 && d.at-p.at+p.age > need.MaxAge+doubt,
			"min-quality":  need.MinQuality.Score() > 0 && p.offer.Quality.Score() == 0.5,
			"period":       need.Period > 0 && (p.offer.Period == 0 || p.offer.Period > need.Period),
			"max-rate":     need.MaxRate > 0 && i > 0 && d.at-got[i-1].at < time.Duration(0.8*float64(time.Second)/need.MaxRate),
			"every":        need.Every > 0 && follows && d.at-before.at < need.Every*9/10,
			"deadband":     need.Deadband > 0 && need.Sources == 0 && follows && max(index-earlier, earlier-index) < int(need.Deadband),
			"order source": need.Order == qos.BySource && follows && index < earlier,
			"order time":   need.Order == qos.ByTime && i > 0 && d.UnixNano < got[i-1].UnixNano,
		} {
			if broken {
				t.Fatalf("event %d, published at %v and delivered at %v, breaks %s of %v", index, p.at, d.at, what, need.Values())
			}
		}
		seen[index], previous[d.Series()] = true, d
	}
}

func (d delivery) GetBody() []byte {
	if d.Event == nil {
		return nil
	}
	return d.Body
}

// checkBalance holds for a node whose events have one destination and one path.
func checkBalance(t failer, s api.Status) {
	in, out := s.Events.Taken+s.Events.Resent, s.Events.Unwanted+s.Events.Delivered
	for _, l := range s.Links {
		in, out = in+l.RecvEvents, out+l.SentEvents
	}
	for _, counts := range []map[string]uint64{s.Dropped, s.Withheld} {
		for _, count := range counts {
			out += count
		}
	}
	if in != out {
		t.Fatalf("%s took in %d events and accounts for %d: %+v %v %v", s.Node, in, out, s.Events, s.Dropped, s.Withheld)
	}
}

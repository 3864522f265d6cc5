package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

func secret(e *event.Event) { e.Group = "plant" }

// join makes a group the only one of some nodes.
func (w *world) join(within string, nodes ...*node) {
	for _, n := range nodes {
		n.config.Groups = func() []string { return []string{within} }
		n.Engine.config.Groups = n.config.Groups
	}
}

// atSite runs wholly beside its source.
const atSite = `name: q
operators:
  in:    {type: source, subject: x}
  total: {type: aggregate, in: in, fn: count, with: in}
  out:   {type: sink, in: total, subject: out, with: in}
` + exactlyOnce

// siteWorld has had one reading that is not confidential.
func siteWorld(t *testing.T, homeGroup string) (w *world, home, site *node) {
	w = newWorld(t, 1, "home", "site")
	home, site = w.node("home"), w.node("site")
	w.join(homeGroup, home)
	w.join("plant", site)
	home.submit(atSite)
	site.sendEvery("x", 1, 5*time.Second, kept)
	return w, home, site
}

func TestConfidentialReadingsFeedAQueryWhoseHomeIsCutOff(t *testing.T) {
	for homeGroup, want := range map[string]int{"plant": 7, "plant/north": 7, "telco": 1} {
		w, home, site := siteWorld(t, homeGroup)
		home.side = 1
		site.sendEvery("x", 3, 20*time.Minute, kept, secret)
		site.crash()
		site.start()
		site.sendEvery("x", 3, time.Second, kept, secret)
		w.countsTo("out", want)
	}
}

func TestAHomeThatHasLeftTheGroupStaysOutWhileItIsCutOff(t *testing.T) {
	w, home, site := siteWorld(t, "plant")
	w.join("telco", home)
	site.sendEvery("x", 1, time.Second, kept, secret)
	home.side = 1
	site.crash()
	site.start()
	site.sendEvery("x", 1, time.Second, kept, secret)
	w.countsTo("out", 1)
}

func TestConfidentialReadingsWaitForAHomeThatWasSavedWithoutItsGroups(t *testing.T) {
	for homeGroup, want := range map[string]int{"plant": 4, "telco": 1} {
		w, home, site := siteWorld(t, homeGroup)
		site.crash()
		for key, value := range site.disk {
			if r := new(wire.QueryRecord); strings.HasPrefix(key, planKind) {
				w.check(r.UnmarshalVT(value))
				r.HomeGroups, r.HomeSeen = nil, false
				site.disk[key] = wire.Bytes(r)
			}
		}
		home.side = 1
		site.start()
		site.sendEvery("x", 3, time.Minute, kept, secret)
		w.countsTo("out", 1)
		home.side = 0
		w.run(5 * time.Second)
		w.countsTo("out", want)
	}
}

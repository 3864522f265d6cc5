package engine

import (
	"encoding/json"
	"flag"
	"os"
	"testing"
	"time"
)

var freeze = flag.Bool("freeze", false, "write the files in testdata that are missing; those that are there are of releases")

// thaw restarts the nodes an hour later, on the records that a release wrote after play.
func (w *world) thaw(t *testing.T, file string, play func()) {
	disks := map[string]map[string][]byte{}
	text, err := os.ReadFile(file)
	if *freeze && err != nil {
		play()
		for _, n := range w.nodes {
			disks[n.config.Name] = n.disk
		}
		text, err := json.MarshalIndent(disks, "", " ")
		w.check(err)
		w.check(os.WriteFile(file, append(text, '\n'), 0o600))
		t.Skip("frozen")
	}
	w.check(err)
	w.check(json.Unmarshal(text, &disks))
	w.now += time.Hour
	for _, n := range w.nodes {
		n.disk = disks[n.config.Name]
		n.start()
	}
}

// The records of a release that is out must bring its queries back, with their state.
func TestTheRecordsOfEveryReleaseAreTakenUp(t *testing.T) {
	w := newWorld(t, 1, "home", "a", "b")
	w.thaw(t, "testdata/records-1.json", func() {
		w.node("home").submit(counting + exactlyOnce)
		for _, name := range []string{"a", "b", "a"} {
			w.node(name).send(name, 1)
		}
		w.run(10 * time.Second)
	})
	w.node("b").send("b", 1)
	w.run(10 * time.Second)
	if got := values(t, w.bodies("out")); len(got) != 1 || got[0] != 4 {
		t.Errorf("the count goes on with %v, want 4", got)
	}
}

func TestAModulesStateAndQueueAndALifetimeAreTakenUp(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	w.runModules(time.Second)
	home := w.node("home")
	home.restrictBy("{system: [{lifetime: 2h}]}")
	w.thaw(t, "testdata/records-1-module.json", func() {
		home.submit(moduleQuery("rate: 1, limits: {cpu: 1}", exactlyOnce))
		for range 5 {
			w.node("site").send("x", 1)
		}
		w.run(4500 * ms) // the module has taken three
	})
	w.run(time.Minute)
	if got := values(t, w.bodies("out")); len(got) != 2 || got[0] != 4 || got[1] != 5 {
		t.Errorf("the count goes on with %v, want 4 and 5", got)
	}
	w.run(time.Hour)
	says(t, printed{home.shown("q")}, "its lifetime of 2h")
}

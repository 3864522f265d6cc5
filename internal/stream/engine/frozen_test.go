package engine

import (
	"encoding/json"
	"flag"
	"os"
	"testing"
	"time"
)

var freeze = flag.Bool("freeze", false, "write testdata/records-1.json; only for a new format, under a new name")

// The records of a release that is out must bring its queries back, with their state.
func TestTheRecordsOfEveryReleaseAreTakenUp(t *testing.T) {
	const file = "testdata/records-1.json"
	w := newWorld(t, 1, "home", "a", "b")
	disks := map[string]map[string][]byte{}
	if *freeze {
		w.node("home").submit(counting + exactlyOnce)
		for _, name := range []string{"a", "b", "a"} {
			w.node(name).send(name, 1)
		}
		w.run(10 * time.Second)
		for _, n := range w.nodes {
			disks[n.config.Name] = n.disk
		}
		text, err := json.MarshalIndent(disks, "", " ")
		w.check(err)
		w.check(os.WriteFile(file, append(text, '\n'), 0o600))
		t.Skip("frozen")
	}
	text, err := os.ReadFile(file)
	w.check(err)
	w.check(json.Unmarshal(text, &disks))
	w.now += time.Hour
	for _, n := range w.nodes {
		n.disk = disks[n.config.Name]
		n.start()
	}
	w.node("b").send("b", 1)
	w.run(10 * time.Second)
	if got := values(t, w.bodies("out")); len(got) != 1 || got[0] != 4 {
		t.Errorf("the count goes on with %v, want 4", got)
	}
}

package mqtt_test

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
)

var freeze = flag.String("freeze", "", "write a store of this release to a new `FILE` under testdata")

// frozenNode keeps a session for as long as a node can, since the store was written on a real day.
func frozenNode(t *testing.T, store string) *node {
	return start(t, broker.Config{Name: "a", Store: store, Limits: broker.Limits{DurableExpiry: 3650 * 24 * time.Hour}})
}

func freezeStore(t *testing.T, path string) {
	n := frozenNode(t, t.TempDir())
	device := n.dial(valve)
	device.Subscribe("cmd/+", 2, 2)
	device.Leave()
	n.publish(message{Topic: "cmd/set", Payload: "1", QoS: 2}, retain("state/door", "open", 1))
	must(t, n.Close())
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(n.config.Store)))
	must(t, archive.Close())
	must(t, file.Close())
}

// Each release that changes the format adds a file with -freeze. None is ever changed or removed.
func TestTheSessionsAndRetainedMessagesOfEveryReleaseAreTakenUp(t *testing.T) {
	if *freeze != "" {
		freezeStore(t, filepath.Join("testdata", *freeze))
	}
	files, _ := filepath.Glob("testdata/store-*.zip")
	if len(files) == 0 {
		t.Fatal("there is no frozen store")
	}
	for _, file := range files {
		archive, err := zip.OpenReader(file)
		must(t, err)
		store := t.TempDir()
		must(t, os.CopyFS(store, archive))
		must(t, archive.Close())
		n := frozenNode(t, store)
		device := n.dial(valve)
		if !device.Present {
			t.Fatalf("%s has no session", file)
		}
		device.Expect("cmd/set=1 q2")
		n.awaitRetained("state/+", "state/door=open")
	}
}

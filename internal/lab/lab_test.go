package lab

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var lineAndIsland = topology.Topology{
	Nodes: []string{"a", "b", "c", "x", "y"},
	Links: []topology.Link{{A: "a", B: "b"}, {A: "c", B: "b", Delay: 30 * time.Millisecond}, {A: "x", B: "y"}},
}

func TestEventsCrossTheEmulatedLinks(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	l, err := Start(ctx, lineAndIsland, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for to, want := range map[string][]string{"c": {"a", "b", "c"}, "x": nil} {
		if status, err := l.Status(ctx, "a"); err != nil || !slices.Equal(PathTo(status, to), want) {
			t.Errorf("the path to %s is %v, %v; want %v", to, PathTo(status, to), err, want)
		}
	}
	if l.Link("b", "c") != l.Link("c", "b") || l.Link("a", "c") != nil || l.Node("z") != nil {
		t.Error("a look-up is wrong")
	}

	flow, err := load.Open(ctx, l.Node("a").URL(), l.Node("c").URL(), load.Stream{Subject: "s", PerSecond: 100, Bytes: 4096})
	if err != nil {
		t.Fatal(err)
	}
	defer flow.Close()
	start := time.Now()
	publishing, stop := context.WithTimeout(ctx, time.Second)
	defer stop()
	if err := flow.Publish(publishing); err != nil {
		t.Fatal(err)
	}
	r := flow.Settled(ctx, load.Since(start), time.Minute)
	if r.Sent == 0 || r.Missing+r.Duplicates != 0 || r.Percentile(0) < 30*time.Millisecond {
		t.Errorf("got %+v, want every event once, after 30ms or more", r)
	}
	if got, least := l.Carried("b", "c"), int64(r.Sent*4096); got < least {
		t.Errorf("%d bytes went from b to c, want %d or more", got, least)
	}
}

func TestBothEndsGetALinksCost(t *testing.T) {
	line := topology.Topology{Nodes: []string{"a", "b", "c"}, Links: []topology.Link{{A: "a", B: "b", Cost: 7}, {A: "b", B: "c"}}}
	got := map[string]map[string]int64{}
	l, err := Start(t.Context(), line, Options{Configure: func(c *broker.Config) { got[c.Name] = c.LinkCosts }})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if want := (map[string]map[string]int64{"a": {"b": 7}, "b": {"a": 7}, "c": {}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFailedStartStopsWhatItStarted(t *testing.T) {
	_, err := Start(t.Context(), lineAndIsland, Options{Configure: func(c *broker.Config) {
		if c.Name == "c" {
			c.Listen = "nowhere"
		}
	}})
	if !errors.Is(err, broker.ErrConfig) || !strings.Contains(err.Error(), "node c") {
		t.Errorf("got %v", err)
	}
}

func TestStoresAreRemovedAtTheEnd(t *testing.T) {
	var store string
	l, err := Start(t.Context(), topology.Topology{Nodes: []string{"a"}}, Options{Configure: func(c *broker.Config) { store = c.Store }})
	if err != nil {
		t.Fatal(err)
	}
	_, whileRunning := os.Stat(store)
	closeErr := l.Close()
	if _, after := os.Stat(filepath.Dir(store)); whileRunning != nil || closeErr != nil || !errors.Is(after, fs.ErrNotExist) {
		t.Errorf("the store gave %v while it ran, Close gave %v, and then the stores gave %v", whileRunning, closeErr, after)
	}
}

package sim_test

import (
	"context"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/sim"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/topology"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

// failer is what testing.TB and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
	Context() context.Context
}

// long skips a test under the race detector, which has nothing to find in one goroutine and takes ten times as long.
func long(t *testing.T) {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	if testing.Short() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it is too long for -short or -race")
	}
	t.Parallel()
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func table(t failer, csv string) topology.Topology {
	t.Helper()
	layout, err := topology.Read(strings.NewReader(csv))
	check(t, err)
	return layout
}

func generated(t failer, shape string, size int, seed uint64) topology.Topology {
	t.Helper()
	layout, err := topology.Generate(shape, size, seed)
	check(t, err)
	return layout
}

func realMap(t testing.TB, name string) topology.Topology {
	t.Helper()
	csv, err := os.ReadFile(testenv.Shared(t, "topologies/"+name+".csv"))
	check(t, err)
	return table(t, string(csv))
}

func scriptOf(t failer, layout topology.Topology, text string) script.Script {
	t.Helper()
	s, err := script.Read(strings.NewReader(text), layout)
	check(t, err)
	return s
}

func settled(t failer, layout topology.Topology, o sim.Options) *sim.Mesh {
	t.Helper()
	m := sim.New(layout, o)
	settling, err := m.Settle(t.Context())
	check(t, err)
	check(t, settling.Err())
	return m
}

// play fails unless the mesh gets over its last faults.
func play(t failer, layout topology.Topology, o sim.Options, text string) (*sim.Mesh, sim.Outcome) {
	t.Helper()
	s := scriptOf(t, layout, text)
	o.Stores = s.Guaranteed()
	m := settled(t, layout, o)
	outcome, err := m.Play(t.Context(), s)
	check(t, err)
	check(t, outcome.Err())
	return m, outcome
}

func surveyWhole(t failer, m *sim.Mesh) sim.Survey {
	t.Helper()
	s, err := m.Survey(t.Context())
	check(t, err)
	if !s.Whole() {
		t.Fatalf("pairs %+v, points %+v, k nearest %+v:\n%s", s.Pairs, s.Points, s.Nearest, strings.Join(s.Failures, "\n"))
	}
	return s
}

package topology_test

import (
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/topology"
)

func TestWriteRoundTrips(t *testing.T) {
	names := []string{"a", "b", "pump-1", "02", "1", "ms", "NaN", "cost", "delay_ms", "mbit"}
	amount := func(most int64) *rapid.Generator[int64] {
		return rapid.OneOf(rapid.SampledFrom([]int64{0, 0, 1_125_000, most}), rapid.Int64Range(0, most))
	}
	rapid.Check(t, func(t *rapid.T) {
		want := topology.Topology{Nodes: rapid.SliceOfNDistinct(rapid.SampledFrom(names), 2, 5, rapid.ID).Draw(t, "nodes")}
		for i, name := range want.Nodes[1:] {
			want.Links = append(want.Links, topology.Link{
				A: want.Nodes[i], B: name, Line: i + 2,
				Delay:         time.Duration(amount(int64(time.Hour)).Draw(t, "delay")),
				BitsPerSecond: amount(1e15).Draw(t, "rate"),
				Cost:          min(amount(1e6).Draw(t, "cost"), 1e6),
			})
		}
		var text strings.Builder
		if err := topology.Write(&text, want); err != nil {
			t.Fatal(err)
		}
		if got, err := topology.Read(strings.NewReader(text.String())); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q: got %v, %v; want %v", text.String(), got, err, want)
		}
	})
}

func TestWriteLeavesOutUnusedColumns(t *testing.T) {
	var got strings.Builder
	err := topology.Write(&got, topology.Topology{Links: []topology.Link{{A: "x", B: "y", Delay: 1250 * time.Microsecond}}})
	if want := "a,b,delay_ms\nx,y,1.25\n"; err != nil || got.String() != want {
		t.Errorf("got %q, %v; want %q", got.String(), err, want)
	}
}

func TestWriteReportsFailure(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if err := topology.Write(w, generate(t, "line", 2, 1)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want %v", err, io.ErrClosedPipe)
	}
}

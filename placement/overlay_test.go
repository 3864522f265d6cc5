package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/topology"
)

func TestDegenerateMeshesSettleIntoTheDelaunayGraph(t *testing.T) {
	const delay = 5 * time.Millisecond
	meshes := map[string]topology.Topology{
		"line":            shape(40, delay, line),
		"ring":            shape(40, delay, ring(40)),
		"star":            shape(20, delay, hub),
		"star of 200":     shape(201, delay, hub),
		"grid":            shape(49, delay, grid(7)),
		"full":            shape(24, delay, complete),
		"zero-delay line": shape(20, 0, line),
		"zero-delay full": shape(20, 0, complete),
		"slow ring":       shape(8, 600*time.Millisecond, ring(8)),
	}
	for size := 1; size <= 5; size++ {
		meshes[fmt.Sprint("line of ", size)] = shape(size, delay, line)
		meshes[fmt.Sprint("full of ", size)] = shape(size, delay, complete)
	}
	for name, top := range meshes {
		t.Run(name, func(t *testing.T) {
			w := settledWorld(t, top, 1)
			t.Logf("settled in %v, with %d bytes sent by each node", w.now, w.bytes/len(w.hosts))
			w.check()
		})
	}
}

func TestRealMapsAreRoutedNearTheLeastDelay(t *testing.T) {
	for _, name := range realMaps {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2) {
				w := settledWorld(t, realMap(t, name), seed)
				w.checkAccuracy(1.05)
				w.check()
			}
		})
	}
}

func (w *world) checkAccuracy(maxStretch float64) {
	w.t.Helper()
	if stretch, err := w.accuracy(1); stretch > maxStretch || err > 0.1 {
		w.t.Fatalf("stretch is %.3f and the median error %.3f, want at most %v and 0.1", stretch, err, maxStretch)
	}
}

package topology

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Shapes lists what Generate can make.
var Shapes = []string{"line", "ring", "star", "grid", "full", "geo"}

const (
	minSize     = 2
	maxSize     = 16_384
	maxFullSize = 1_000 // half a million links, within MaxLinks
)

// span is a link between numbered nodes.
type span struct {
	a, b  int
	delay time.Duration
}

// Generate makes a connected topology of the nodes n0, n1 and so on, the same
// for the same seed. The size is from 2 to 16,384, or to 1,000 for "full".
//
// The delays of "geo" follow the distances on a made-up map. Those of the other
// shapes are from 2.5 to 3.5 ms. The hub of a star is n0, and a grid is filled
// row by row, so its last row may be short.
func Generate(shape string, size int, seed uint64) (Topology, error) {
	switch {
	case !slices.Contains(Shapes, shape):
		return Topology{}, fmt.Errorf("the shape %q is unknown; use one of %s", shape, strings.Join(Shapes, ", "))
	case shape == "full" && (size < minSize || size > maxFullSize):
		return Topology{}, fmt.Errorf("the size %d is out of range for a full mesh; give from %d to %d nodes, or up to %d in another shape",
			size, minSize, maxFullSize, maxSize)
	case size < minSize || size > maxSize:
		return Topology{}, fmt.Errorf("the size %d is out of range; give from %d to %d nodes", size, minSize, maxSize)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	if shape == "geo" {
		return named(size, geo(size, random)), nil
	}
	return named(size, regular(shape, size, random)), nil
}

func regular(shape string, size int, random *rand.Rand) []span {
	const leastMicros, spreadMicros = 2_500, 1_000
	var spans []span
	join := func(a, b int) {
		spans = append(spans, span{a, b, time.Duration(leastMicros+random.IntN(spreadMicros+1)) * time.Microsecond})
	}
	width := int(math.Ceil(math.Sqrt(float64(size))))
	for node := 1; node < size; node++ {
		switch shape {
		case "line", "ring":
			join(node-1, node)
		case "star":
			join(0, node)
		case "grid":
			if node >= width {
				join(node-width, node)
			}
			if node%width > 0 {
				join(node-1, node)
			}
		case "full":
			for earlier := range node {
				join(earlier, node)
			}
		}
	}
	if shape == "ring" && size > 2 {
		join(0, size-1)
	}
	return spans
}

// named needs a < b in each span, and each node but 0 to be some span's b. Then
// the nodes first appear in the order of their numbers, as Topology requires.
func named(size int, spans []span) Topology {
	slices.SortFunc(spans, func(s, t span) int { return cmp.Or(cmp.Compare(s.b, t.b), cmp.Compare(s.a, t.a)) })
	t := Topology{Nodes: make([]string, size), Links: make([]Link, len(spans))}
	for i := range t.Nodes {
		t.Nodes[i] = "n" + strconv.Itoa(i)
	}
	for i, s := range spans {
		t.Links[i] = Link{A: t.Nodes[s.a], B: t.Nodes[s.b], Delay: s.delay, Line: firstRow + i}
	}
	return t
}

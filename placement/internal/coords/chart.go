package coords

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	// Each landmark leaves those before it this long to draw the chart.
	drawStagger = 300 * time.Millisecond
	// A row that takes longer than this is probably a dead landmark's.
	rowPatience = 2 * time.Second
)

// A chart places the landmarks. It is never changed once made.
type chart struct {
	edition uint64
	ids     []uint64
	spots   []space.Spot
	hash    uint32 // 0 only for no chart
}

func newChart(edition uint64, ids []uint64, spots []space.Spot) chart {
	h := edition
	for i, id := range ids {
		h = space.Mix(h ^ id)
		for _, x := range spots[i] {
			h = space.Mix(h ^ uint64(x))
		}
	}
	return chart{edition, ids, spots, max(uint32(h), 1)}
}

func (c chart) spotOf(id uint64) (space.Spot, bool) {
	if i := slices.Index(c.ids, id); i >= 0 {
		return c.spots[i], true
	}
	return space.Spot{}, false
}

// adopt keeps the greater chart. Size comes first, so that a few nodes that
// join a mesh do not make it move.
func (f *Finder) adopt(now time.Duration, c chart) {
	own := f.chart
	if cmp.Or(cmp.Compare(len(c.ids), len(own.ids)), cmp.Compare(c.edition, own.edition), cmp.Compare(c.hash, own.hash)) > 0 {
		f.chart = c
		f.gossipSoon(now)
		f.unsettle(now, 0)
	}
}

func (f *Finder) charted() bool {
	return !slices.ContainsFunc(f.landmarks, func(l *landmark) bool { return !slices.Contains(f.chart.ids, l.id) })
}

// planChart sets a time to draw a chart, if this one will not do.
func (f *Finder) planChart(now time.Duration, rank int) {
	if f.charted() && !f.rowsChanged {
		return
	}
	m, whole := f.delays()
	if points, _ := f.points(); f.charted() && !m.strained(points) {
		f.rowsChanged = false
		return
	}
	f.drawAt = now + time.Duration(rank)*drawStagger
	if !whole {
		f.drawAt += rowPatience
	}
}

func (f *Finder) draw(now time.Duration) {
	m, _ := f.delays()
	points := m.embed(f.points())
	var ids []uint64
	var spots []space.Spot
	for i, l := range f.landmarks {
		ids, spots = append(ids, l.id), append(spots, points[i].spot())
	}
	// Former landmarks pad it, or a smaller chart would lose.
	for i, id := range f.chart.ids {
		if _, current := f.rank(id); !current && len(ids) < len(f.chart.ids) {
			ids, spots = append(ids, id), append(spots, f.chart.spots[i])
		}
	}
	f.rowsChanged = false
	f.adopt(now, newChart(successor(f.chart.edition), ids, spots))
}

// delays reads the rows, and reports whether each has every landmark.
func (f *Finder) delays() (m matrix, whole bool) {
	whole = true
	m = make(matrix, len(f.landmarks))
	for i, a := range f.landmarks {
		m[i] = make([]float64, len(f.landmarks))
		for j, b := range f.landmarks {
			there, okThere := a.delayTo(b)
			back, okBack := b.delayTo(a)
			whole = whole && okThere
			switch {
			case okThere && okBack:
				m[i][j] = float64(min(there, back))
			case okThere || okBack:
				m[i][j] = float64(there + back)
			default:
				m[i][j] = unknown
			}
		}
	}
	return m, whole
}

// points gives the landmarks' positions, and which of them the chart has.
func (f *Finder) points() (points []vector, known []bool) {
	points = make([]vector, len(f.landmarks))
	known = make([]bool, len(f.landmarks))
	for i, l := range f.landmarks {
		var s space.Spot
		s, known[i] = f.chart.spotOf(l.id)
		points[i] = vectorOf(s)
	}
	return points, known
}

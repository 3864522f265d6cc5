package meshsvg

import "math"

// Lengths are in pixels.
const (
	leastWidth   = 880 // holds the legend
	margin       = 24
	headerHeight = 72
	footerHeight = 76
	labelRoom    = 32 // between the margin and the outermost nodes
	trayHeading  = 28
	trayRow      = 44
)

// layout is where everything goes. From the top, the page has the header, the
// mesh, a tray of the nodes that are not placed, and the footer.
type layout struct {
	width, height float64
	radius        float64 // of a node
	at            []point // by node
	pixelsPerMs   float64 // 0 if there is no distance to show
	trayTop       float64 // 0 if there is no tray
	moved         int     // how many nodes made way for others
}

func layOut(p Picture) layout {
	var placed, unplaced []int
	for i, node := range p.Nodes {
		if node.hasPlace() {
			placed = append(placed, i)
		} else {
			unplaced = append(unplaced, i)
		}
	}
	across := math.Sqrt(float64(len(p.Nodes)))
	l := layout{
		width:  math.Round(max(leastWidth, min(600+55*across, 4000))),
		height: headerHeight,
		radius: max(3, min(6.5-across/5, 6)),
		at:     make([]point, len(p.Nodes)),
	}
	if len(placed) > 0 {
		l.addMesh(p.Nodes, placed)
	}
	if len(unplaced) > 0 {
		l.addTray(p.Nodes, unplaced)
	}
	l.height = math.Ceil(l.height + footerHeight)
	return l
}

func (l *layout) addMesh(nodes []Node, placed []int) {
	const (
		nanosecond = 1e-6 // a smaller spread is only rounding
		tallest    = 0.7  // as a share of the width
	)
	positions := make([]vector, len(placed))
	for i, node := range placed {
		positions[i] = nodes[node].Position
	}
	points := project(positions)
	if size := boundsOf(points).size(); size.x >= nanosecond {
		room := l.width - 2*(margin+labelRoom)
		l.pixelsPerMs = room / max(size.x, size.y/tallest)
	}
	for i, p := range points {
		points[i] = point{p.x, -p.y}.times(l.pixelsPerMs)
	}
	l.separate(points)
	bounds := boundsOf(points)
	l.width = max(leastWidth, math.Round(bounds.size().x+2*(margin+labelRoom)))
	height := bounds.size().y + 2*(margin+labelRoom)
	shift := point{l.width / 2, l.height + height/2}.minus(bounds.middle())
	for i, node := range placed {
		l.at[node] = points[i].plus(shift)
	}
	l.height += height
}

// separate moves each point that would overlap an earlier one to the first free
// spot on a sunflower's spiral around its place. The others stay where they are.
func (l *layout) separate(points []point) {
	const goldenAngle = 2.399963229728653
	taken, half := occupancy{}, point{l.radius + 0.5, l.radius + 0.5}
	var crowded []int
	for i, p := range points {
		if b := boxAround(p, half); taken.isFree(b) {
			taken.take(b)
		} else {
			crowded = append(crowded, i)
		}
	}
	l.moved = len(crowded)
	tried := map[point]float64{} // by pixel, so that a heap of nodes takes linear time
	for _, i := range crowded {
		place := points[i]
		pixel := point{math.Round(place.x), math.Round(place.y)}
		for !taken.isFree(boxAround(points[i], half)) {
			tried[pixel]++
			sin, cos := math.Sincos(tried[pixel] * goldenAngle)
			points[i] = place.plus(point{cos, sin}.times(l.radius * math.Sqrt(tried[pixel])))
		}
		taken.take(boxAround(points[i], half))
	}
}

func (l *layout) addTray(nodes []Node, unplaced []int) {
	const gap = 16
	pitch := 2*l.radius + gap
	for _, node := range unplaced {
		pitch = max(pitch, labelWidth(labelOf(nodes[node]))+gap)
	}
	perRow := int((l.width - 2*margin) / pitch)
	left := (l.width - pitch*float64(min(perRow, len(unplaced)))) / 2
	l.trayTop = l.height
	for i, node := range unplaced {
		column, row := float64(i%perRow), float64(i/perRow)
		l.at[node] = point{left + (column+0.5)*pitch, l.trayTop + trayHeading + (row+0.5)*trayRow}
	}
	l.height = l.at[unplaced[len(unplaced)-1]].y + trayRow
}

// scaleBar returns the longest of 1, 2 or 5 times a power of ten milliseconds
// that fits in the given pixels.
func (l *layout) scaleBar(pixels float64) (ms float64) {
	most := pixels / l.pixelsPerMs
	power := math.Pow10(int(math.Floor(math.Log10(most))))
	for _, step := range [...]float64{5, 2} {
		if step*power <= most {
			return step * power
		}
	}
	return power
}

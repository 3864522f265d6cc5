package meshsvg

import (
	"cmp"
	"math"
	"slices"
	"unicode"
)

// All text is monospaced, so that its width is known without the font.
const (
	labelSize    = 11   // pixels
	columnWidth  = 0.61 // as a share of the font's size
	labelColumns = 24
)

type label struct {
	text   string
	middle point
}

func columnsOf(r rune) int {
	const firstWide = 0x1100 // from Hangul on, a glyph may be a full square
	switch {
	case unicode.Is(unicode.Mn, r):
		return 0
	case r >= firstWide:
		return 2
	}
	return 1
}

func columnsIn(text string) (columns int) {
	for _, r := range text {
		columns += columnsOf(r)
	}
	return columns
}

func shortened(text string, columns int) string {
	const ellipsis = '…'
	if columnsIn(text) <= columns {
		return text
	}
	used := columnsOf(ellipsis)
	for i, r := range text {
		if used += columnsOf(r); used > columns {
			return text[:i] + string(ellipsis)
		}
	}
	return text
}

func labelOf(n Node) string { return shortened(n.Name, labelColumns) }

func labelWidth(text string) float64 { return float64(columnsIn(text)) * columnWidth * labelSize }

// placeLabels names the nodes that have room beside them, first those that are
// down and then those with most links.
func placeLabels(p Picture, l layout) []label {
	spokes := make([][]point, len(p.Nodes))
	for _, link := range p.Links {
		if !link.Virtual {
			along := l.at[link.B].minus(l.at[link.A]).direction()
			spokes[link.A], spokes[link.B] = append(spokes[link.A], along), append(spokes[link.B], along.times(-1))
		}
	}
	taken, order := occupancy{}, make([]int, len(p.Nodes))
	for i, at := range l.at {
		taken.take(boxAround(at, point{l.radius, l.radius}))
		order[i] = i
	}
	urgency := func(i int) int {
		if p.Nodes[i].Down {
			return math.MaxInt
		}
		return len(spokes[i])
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(urgency(b), urgency(a)) })

	// In a large mesh, labels keep apart so as not to bury the links.
	const nodesPerPixelApart, mostApart = 40, 24
	apart := min(float64(len(p.Nodes))/nodesPerPixelApart, mostApart)
	named := occupancy{}
	var labels []label
	for _, i := range order {
		text := labelOf(p.Nodes[i])
		if text == "" {
			continue
		}
		half := point{labelWidth(text)/2 + 2, labelSize/2.0 + 1}
		sides := []point{{0, 1}}
		if p.Nodes[i].hasPlace() {
			sides = sidesAwayFrom(spokes[i])
		}
		for _, side := range sides {
			middle := l.at[i].plus(point{side.x * (half.x + l.radius + 1), side.y * (half.y + l.radius + 1)})
			b := boxAround(middle, half)
			if b.low.x >= margin/2 && b.high.x <= l.width-margin/2 && taken.isFree(b) && (p.Nodes[i].Down || named.isFree(b)) {
				taken.take(b)
				if p.Nodes[i].hasPlace() {
					named.take(boxAround(middle, half.plus(point{apart, apart})))
				}
				labels = append(labels, label{text, middle})
				break
			}
		}
	}
	return labels
}

// sidesAwayFrom lists the sides and corners of a node, those that none of its
// links comes near first.
func sidesAwayFrom(spokes []point) []point {
	const wideOf = 0.5 // the cosine of an angle beyond which a link is not in the way
	crowding := func(side point) float64 {
		nearest, direction := wideOf, side.direction()
		for _, spoke := range spokes {
			nearest = max(nearest, spoke.dot(direction))
		}
		return nearest
	}
	sides := []point{{0, -1}, {0, 1}, {1, 0}, {-1, 0}, {1, -1}, {-1, -1}, {1, 1}, {-1, 1}}
	slices.SortStableFunc(sides, func(a, b point) int { return cmp.Compare(crowding(a), crowding(b)) })
	return sides
}

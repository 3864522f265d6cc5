package meshsvg

import (
	"fmt"
	"strconv"
)

func (d *document) header() {
	p := d.picture
	columns := int((d.width - 2*margin) / (columnWidth * headingSize))
	d.write("heading", point{margin, margin + headingSize/2}, shortened(p.Title, columns))
	down := count(p.Nodes, func(n Node) bool { return n.Down })
	virtual := count(p.Links, func(l Link) bool { return l.Virtual })
	cut := count(p.Links, func(l Link) bool { return l.Cut && !l.Virtual })
	d.write("aside", point{margin, headerHeight - headingSize},
		counted(len(p.Nodes), "node")+when(down > 0, fmt.Sprintf(" (%d down)", down))+
			", "+counted(len(p.Links)-virtual, "link")+when(cut > 0, fmt.Sprintf(" (%d cut)", cut))+
			when(virtual > 0, ", "+counted(virtual, "virtual link")))
}

func counted(n int, noun string) string { return strconv.Itoa(n) + " " + noun + when(n != 1, "s") }

func (d *document) footer() {
	const line = 26
	top := d.height - footerHeight
	d.rule(top)
	d.legend(point{margin, top + line})
	caption := point{margin, top + 2*line + asideSize/3}
	if d.pixelsPerMs > 0 {
		caption.x += d.scale(point{margin, top + 2*line})
	}
	if d.moved > 0 {
		d.write("aside", caption, counted(d.moved, "overlapping node")+" moved aside")
	}
}

const legendGap = 28

// caption writes text to the right of at, and returns the width that it took.
func (d *document) caption(at point, text string) float64 {
	const space = 8
	d.write("aside", at.plus(point{space, asideSize / 3}), text)
	return space + float64(columnsIn(text))*columnWidth*asideSize + legendGap
}

func (d *document) legend(at point) {
	const radius, length = 5, 36
	node := func(n Node, text string) {
		d.node(n, at.plus(point{radius, 0}), radius, "")
		at.x += 2 * radius
		at.x += d.caption(at, text)
	}
	link := func(l Link, text string) {
		d.link(l, at, at.plus(point{length, 0}), false, "")
		at.x += length
		at.x += d.caption(at, text)
	}
	d.text.WriteString(`<g id="legend">` + "\n")
	node(Node{Placed: true}, "node")
	node(Node{Placed: true, Down: true}, "down")
	node(Node{}, "not placed")
	link(Link{}, "link")
	link(Link{Cut: true}, "cut")
	link(Link{Virtual: true}, "virtual (Delaunay only)")
	d.text.WriteString("</g>\n")
}

// scale draws the scale bar, and returns the width that it took.
func (d *document) scale(at point) float64 {
	const longest, tick = 200, 4
	ms := d.scaleBar(longest)
	length := ms * d.pixelsPerMs
	fmt.Fprintf(&d.text, `<g id="scale"><path class="scale" d="M%sv%dh%.1fv%d"/>`+"\n", at.plus(point{0, -tick}), 2*tick, length, -2*tick)
	width := d.caption(at.plus(point{length, 0}), strconv.FormatFloat(ms, 'f', -1, 32)+" ms")
	d.text.WriteString("</g>\n")
	return length + width
}

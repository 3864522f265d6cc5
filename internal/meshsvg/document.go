package meshsvg

import (
	"bytes"
	_ "embed"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
)

//go:embed style.css
var style string

// The sizes of the fonts in style.css.
const headingSize, asideSize = 18, 12

// document is a picture on its way to being SVG.
type document struct {
	picture Picture
	layout
	text bytes.Buffer
}

func (d *document) compose() {
	fmt.Fprintf(&d.text, `<svg xmlns="http://www.w3.org/2000/svg" class="mesh" width="%g" height="%g" viewBox="0 0 %[1]g %[2]g" role="img">`+"\n",
		d.width, d.height)
	if d.picture.Title != "" {
		fmt.Fprintf(&d.text, "<title>%s</title>\n", escaped(d.picture.Title))
	}
	fmt.Fprintf(&d.text, "<style>\n%s</style>\n", style)
	fmt.Fprintf(&d.text, `<rect class="page" width="%g" height="%g"/>`+"\n", d.width, d.height)
	d.header()
	if d.trayTop > 0 {
		d.rule(d.trayTop)
		d.write("aside", point{margin, d.trayTop + trayHeading - asideSize/2}, "Not placed")
	}
	d.links()
	d.nodes()
	for _, l := range placeLabels(d.picture, d.layout) {
		const toBaseline = 0.35 * labelSize
		d.write("label", l.middle.plus(point{0, toBaseline}), l.text)
	}
	d.footer()
	d.text.WriteString("</svg>\n")
}

// links draws the faintest first. They fade where a mesh has so many that they
// would make a blot.
func (d *document) links() {
	const opaqueUpTo, faintest = 5, 0.04 // links for each node, and an opacity
	physical := count(d.picture.Links, func(l Link) bool { return !l.Virtual })
	opacity := max(faintest, min(1, opaqueUpTo*float64(len(d.picture.Nodes))/float64(physical+1)))
	layer := func(l Link) int {
		switch {
		case l.Cut:
			return 2
		case l.Virtual:
			return 0
		}
		return 1
	}
	links := slices.Clone(d.picture.Links)
	slices.SortStableFunc(links, func(a, b Link) int { return layer(a) - layer(b) })
	fmt.Fprintf(&d.text, `<g id="links" stroke-opacity="%.2f">`+"\n", opacity)
	for _, link := range links {
		a, b := d.picture.Nodes[link.A], d.picture.Nodes[link.B]
		d.link(link, d.at[link.A], d.at[link.B], !a.hasPlace() || !b.hasPlace(),
			tooltip(a.Name+" – "+b.Name+when(link.Virtual, ", virtual")+when(link.Cut, ", cut"), link.Note))
	}
	d.text.WriteString("</g>\n")
}

// link draws a loose link, one whose length means nothing, fainter.
func (d *document) link(link Link, a, b point, loose bool, title string) {
	const bow, crossSize = 0.05, 4 // a share of the length, and pixels
	middle := a.plus(b).times(0.5)
	path := fmt.Sprintf("M%sL%s", a, b)
	if link.Virtual || loose { // a bow keeps it from hiding behind others along the same line
		rise := b.minus(a).turned().times(bow)
		path, middle = fmt.Sprintf("M%sQ%s %s", a, middle.plus(rise.times(2)), b), middle.plus(rise)
	}
	class := "link" + when(link.Virtual, " virtual") + when(link.Cut, " cut") + when(loose, " loose")
	fmt.Fprintf(&d.text, `<path class="%s" d="%s">%s</path>`+"\n", class, path, title)
	if link.Cut {
		along := b.minus(a).direction().times(crossSize)
		rising, falling := along.plus(along.turned()), along.minus(along.turned())
		fmt.Fprintf(&d.text, `<path class="gap" d="M%sL%sM%sL%s">%s</path>`+"\n",
			middle.minus(rising), middle.plus(rising), middle.minus(falling), middle.plus(falling), title)
	}
}

func (d *document) nodes() {
	d.text.WriteString(`<g id="nodes">` + "\n")
	for i, node := range d.picture.Nodes {
		d.node(node, d.at[i], d.radius, tooltip(node.Name+when(node.Down, ", down")+when(!node.hasPlace(), ", not placed"), node.Note))
	}
	d.text.WriteString("</g>\n")
}

// node draws a dot, a ring if it is not placed, or a crossed square if it is down.
func (d *document) node(node Node, at point, radius float64, title string) {
	class := "node" + when(!node.hasPlace(), " unplaced")
	if !node.Down {
		fmt.Fprintf(&d.text, `<circle class="%s" cx="%.1f" cy="%.1f" r="%.1f">%s</circle>`+"\n", class, at.x, at.y, radius, title)
		return
	}
	const leastLegible = 4
	half := max(radius, leastLegible)
	b := boxAround(at, point{half, half})
	topRight, bottomLeft := point{b.high.x, b.low.y}, point{b.low.x, b.high.y}
	fmt.Fprintf(&d.text, `<path class="%s down" d="M%s %s %s %sZM%[2]s %[4]sM%[3]s %[5]s">%s</path>`+"\n",
		class, b.low, topRight, b.high, bottomLeft, title)
}

func (d *document) write(class string, at point, text string) {
	fmt.Fprintf(&d.text, `<text class="%s" x="%.1f" y="%.1f">%s</text>`+"\n", class, at.x, at.y, escaped(text))
}

func (d *document) rule(y float64) {
	fmt.Fprintf(&d.text, `<path class="rule" d="M%sL%s"/>`+"\n", point{margin, y}, point{d.width - margin, y})
}

// String gives p as in the data of a path.
func (p point) String() string { return fmt.Sprintf("%.1f,%.1f", p.x, p.y) }

func tooltip(what, note string) string {
	return "<title>" + escaped(what+when(note != "", "\n")+note) + "</title>"
}

// escaped also replaces what XML cannot hold, such as NUL or broken UTF-8.
func escaped(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder never fails
	return b.String()
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func count[T Node | Link](all []T, holds func(T) bool) (n int) {
	for _, one := range all {
		if holds(one) {
			n++
		}
	}
	return n
}

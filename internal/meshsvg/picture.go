// Package meshsvg draws a mesh, as it lies in the cost space, in SVG.
package meshsvg

import (
	"fmt"
	"io"
	"math"
)

// Picture is a mesh at one moment.
type Picture struct {
	Title string
	Nodes []Node
	Links []Link
}

// Node is a node of the mesh.
type Node struct {
	Name     string
	Position [3]float64 // in milliseconds
	Placed   bool       // it has a Position; the others are drawn below the mesh
	Down     bool
	Note     string // for the tooltip
}

// Link joins two nodes.
type Link struct {
	A, B    int  // indices into Nodes
	Virtual bool // the ends are Delaunay neighbours, but not adjacent
	Cut     bool
	Note    string // for the tooltip
}

// Draw writes p as an SVG document, the same for the same picture. It projects
// the positions on their two principal axes, at one scale. A node whose
// position is not a number, or is absurdly far, counts as not placed.
func Draw(w io.Writer, p Picture) error {
	for i, link := range p.Links {
		if min(link.A, link.B) < 0 || max(link.A, link.B) >= len(p.Nodes) {
			return fmt.Errorf("link %d joins the nodes %d and %d, but the picture has %d nodes; give indices into Nodes",
				i, link.A, link.B, len(p.Nodes))
		}
	}
	d := document{picture: p, layout: layOut(p)}
	d.compose()
	_, err := d.text.WriteTo(w)
	return err
}

func (n Node) hasPlace() bool {
	const farthestMs = 1e12
	x, y, z := n.Position[0], n.Position[1], n.Position[2]
	return n.Placed && math.Abs(x)+math.Abs(y)+math.Abs(z) <= farthestMs
}

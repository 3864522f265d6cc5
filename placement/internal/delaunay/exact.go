package delaunay

// volume is six times the signed volume of the tetrahedron (origin, a, b, c).
func volume(a, b, c Point) wide {
	minor := func(i, j int) wide { return widen(b[i]).times(c[j]).minus(widen(b[j]).times(c[i])) }
	return minor(1, 2).times(a[0]).plus(minor(2, 0).times(a[1])).plus(minor(0, 1).times(a[2]))
}

// insideExactly reports whether q is inside the sphere through the origin, a,
// b and c, whose volume is positive. The five points differ.
//
// Lift each point to the height of its squared length. Then q is inside if it
// lies below the plane through the other four, which is at the mean of their
// heights, weighted by q's barycentric coordinates.
//
// A tie is broken as if each point were raised a little, and vastly more than
// every point that sorts before it (Edelsbrunner and Mücke's simulation of
// simplicity). No point moves sideways, so no tetrahedron is ever flat.
func insideExactly(a, b, c, q Point) bool {
	whole, ofA, ofB, ofC := volume(a, b, c), volume(q, b, c), volume(a, q, c), volume(a, b, q)
	depth := ofA.timesSquare(a).plus(ofB.timesSquare(b)).plus(ofC.timesSquare(c)).minus(whole.timesSquare(q))
	if sign := depth.sign(); sign != 0 {
		return sign > 0
	}
	ofOrigin := whole.minus(ofA).minus(ofB).minus(ofC)
	highest, inside := q, false
	for i, weight := range [...]wide{ofOrigin, ofA, ofB, ofC} {
		corner := [...]Point{{}, a, b, c}[i]
		if sign := weight.sign(); sign != 0 && corner.compare(highest) > 0 {
			highest, inside = corner, sign > 0
		}
	}
	return inside
}

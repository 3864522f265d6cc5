package delaunay

import (
	"math/big"
	"slices"
)

// determinant uses Bareiss's elimination, and overwrites m.
func determinant(m [][]*big.Int) *big.Int {
	pivot, swaps, product := big.NewInt(1), 0, new(big.Int)
	for k := range m {
		row := slices.IndexFunc(m[k:], func(row []*big.Int) bool { return row[k].Sign() != 0 })
		if row < 0 {
			return new(big.Int)
		}
		if row > 0 {
			m[k], m[k+row] = m[k+row], m[k]
			swaps++
		}
		for _, below := range m[k+1:] {
			for j := k + 1; j < len(m); j++ {
				below[j].Mul(below[j], m[k][k]).Sub(below[j], product.Mul(below[k], m[k][j])).Quo(below[j], pivot)
			}
		}
		pivot = m[k][k]
	}
	if swaps%2 == 1 {
		pivot.Neg(pivot)
	}
	return pivot
}

func bigSquare(p Point) *big.Int {
	sum := new(big.Int)
	for _, x := range p {
		sum.Add(sum, new(big.Int).Mul(big.NewInt(x), big.NewInt(x)))
	}
	return sum
}

// matrix has the row (1, x, y, z) for each point, and its height if there are any.
func matrix(points []Point, heights map[Point]*big.Int) [][]*big.Int {
	var m [][]*big.Int
	for _, p := range points {
		row := []*big.Int{big.NewInt(1), big.NewInt(p[0]), big.NewInt(p[1]), big.NewInt(p[2])}
		if heights != nil {
			row = append(row, new(big.Int).Set(heights[p]))
		}
		m = append(m, row)
	}
	return m
}

// bruteTetrahedra tries every tetrahedron at centre against every point, and
// returns the other corners of the empty ones. It raises the points by real
// amounts, each more than any volume times the one before.
func bruteTetrahedra(centre Point, others []Point) [][]Point {
	const step = 130
	all := slices.Concat(others, farVertices[:], []Point{centre})
	slices.SortFunc(all, Point.compare)
	all = slices.Compact(all)
	heights := map[Point]*big.Int{}
	for rank, p := range all {
		height := new(big.Int).Lsh(bigSquare(p), uint(step*len(all)))
		heights[p] = height.SetBit(height, step*rank, 1)
	}
	all = slices.DeleteFunc(all, func(p Point) bool { return p == centre })
	var empty [][]Point
	for i, a := range all {
		for j, b := range all[:i] {
			for _, c := range all[:j] {
				turn := determinant(matrix([]Point{centre, a, b, c}, nil)).Sign()
				inside := func(q Point) bool {
					return q != a && q != b && q != c && determinant(matrix([]Point{centre, a, b, c, q}, heights)).Sign() != turn
				}
				if turn != 0 && !slices.ContainsFunc(all, inside) {
					empty = append(empty, []Point{a, b, c})
				}
			}
		}
	}
	return empty
}

package delaunay

import "math/bits"

// wide is a 256-bit integer in two's complement, lowest word first. Offsets
// between points are under 2^41, so no determinant here reaches 2^212.
type wide struct{ w0, w1, w2, w3 uint64 }

func widen(x int64) wide {
	sign := uint64(x >> 63)
	return wide{uint64(x), sign, sign, sign}
}

func (a wide) plus(b wide) wide {
	w0, carry := bits.Add64(a.w0, b.w0, 0)
	w1, carry := bits.Add64(a.w1, b.w1, carry)
	w2, carry := bits.Add64(a.w2, b.w2, carry)
	return wide{w0, w1, w2, a.w3 + b.w3 + carry}
}

func (a wide) minus(b wide) wide {
	w0, borrow := bits.Sub64(a.w0, b.w0, 0)
	w1, borrow := bits.Sub64(a.w1, b.w1, borrow)
	w2, borrow := bits.Sub64(a.w2, b.w2, borrow)
	return wide{w0, w1, w2, a.w3 - b.w3 - borrow}
}

func (a wide) timesWord(x uint64) wide {
	h0, w0 := bits.Mul64(a.w0, x)
	h1, l1 := bits.Mul64(a.w1, x)
	h2, l2 := bits.Mul64(a.w2, x)
	w1, carry := bits.Add64(l1, h0, 0)
	w2, carry := bits.Add64(l2, h1, carry)
	return wide{w0, w1, w2, a.w3*x + h2 + carry}
}

func (a wide) times(x int64) wide {
	product := a.timesWord(uint64(max(x, -x)))
	if x < 0 {
		return wide{}.minus(product)
	}
	return product
}

// timesSquare multiplies by the square of p's length.
func (a wide) timesSquare(p Point) wide {
	high, low := p.squared()
	return a.timesWord(low).plus(wide{0, a.w0, a.w1, a.w2}.timesWord(high))
}

func (a wide) sign() int {
	switch {
	case int64(a.w3) < 0:
		return -1
	case a == wide{}:
		return 0
	}
	return 1
}

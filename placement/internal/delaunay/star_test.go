package delaunay

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

func indicesWhere(n int, holds func(int) bool) []int {
	var indices []int
	for i := range n {
		if holds(i) {
			indices = append(indices, i)
		}
	}
	return indices
}

func checkAgainstBruteForce(t rapid.TB, centre Point, others []Point) {
	tetrahedra, star := bruteTetrahedra(centre, others), StarOf(centre, others)
	together := func(i, j int) bool {
		return slices.ContainsFunc(tetrahedra, func(corners []Point) bool {
			has := func(p Point) bool { return p == centre || slices.Contains(corners, p) }
			return has(others[i]) && has(others[j])
		})
	}
	want := indicesWhere(len(others), func(i int) bool { return together(i, i) })
	if got := star.Neighbours(); !slices.Equal(got, want) {
		t.Fatalf("%v among %v: got the neighbours %v, want %v", centre, others, got, want)
	}
	for i := range others {
		want := indicesWhere(len(others), func(j int) bool { return j != i && together(i, j) })
		if got := star.Around(i); !slices.Equal(got, want) || (got != nil) != together(i, i) {
			t.Fatalf("%v among %v: got %#v around %d, want %v", centre, others, got, i, want)
		}
	}
}

func TestStarAgreesWithBruteForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(14).Draw(t, "points")
		checkAgainstBruteForce(t, points[0], points[1:])
	})
}

func FuzzStarOf(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 0, 0, 0, 1, 0, 1, 1, 0, 0, 0, 1, 1, 1, 1}, int64(1), int64(0))
	f.Add([]byte{5, 5, 5, 5, 5, 5, 6, 6, 6, 6, 6, 6, 200, 200, 200}, int64(1), int64(Limit-6))
	f.Add([]byte{0, 0, 0, 127, 127, 127, 128, 127, 128, 128, 128, 127}, int64(Limit), int64(0))
	f.Fuzz(func(t *testing.T, data []byte, scale, origin int64) {
		const most = 12
		var points []Point
		for ; len(data) >= 3 && len(points) < most; data = data[3:] {
			at := func(k int) int64 { return origin + scale*int64(int8(data[k])) }
			points = append(points, Point{at(0), at(1), at(2)}.clamped())
		}
		if len(points) > 0 {
			checkAgainstBruteForce(t, points[0], points[1:])
		}
	})
}

// starsOf gives each point its star among all, so each is its own twin.
func starsOf(points []Point) []Star {
	stars := make([]Star, len(points))
	for i, p := range points {
		stars[i] = StarOf(p, points)
	}
	return stars
}

func TestAllCentresAgreeOnEdgesAndTriangles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(60).Draw(t, "points")
		stars := starsOf(points)
		for a, star := range stars {
			for _, b := range star.Neighbours() {
				if !slices.Contains(stars[b].Neighbours(), a) {
					t.Fatalf("%d has the neighbour %d, but not the reverse", a, b)
				}
				here := slices.DeleteFunc(star.Around(b), func(c int) bool { return c == a })
				there := slices.DeleteFunc(stars[b].Around(a), func(c int) bool { return c == b })
				if !slices.Equal(here, there) {
					t.Fatalf("around their edge, %d has %v and %d has %v", a, here, b, there)
				}
			}
		}
	})
}

// checkSameStar builds the star again from the others that picks lists.
func checkSameStar(t *rapid.T, centre Point, others []Point, picks []int) {
	picked := make([]Point, len(picks))
	for i, pick := range picks {
		picked[i] = others[pick]
	}
	original := func(indices []int) []int {
		for i, index := range indices {
			indices[i] = picks[index]
		}
		slices.Sort(indices)
		return indices
	}
	first, second := StarOf(centre, others), StarOf(centre, picked)
	if got, want := original(second.Neighbours()), first.Neighbours(); !slices.Equal(got, want) {
		t.Fatalf("got the neighbours %v, want %v", got, want)
	}
	for i, pick := range picks {
		if got, want := original(second.Around(i)), first.Around(pick); !slices.Equal(got, want) {
			t.Fatalf("got %v around %d, want %v", got, pick, want)
		}
	}
}

func TestOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(150).Draw(t, "points")
		order := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)).Perm(len(points) - 1)
		checkSameStar(t, points[0], points[1:], order)
	})
}

func TestOnlyNeighboursMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(150).Draw(t, "points")
		checkSameStar(t, points[0], points[1:], StarOf(points[0], points[1:]).Neighbours())
	})
}

func TestGreedyDescentEndsAtANearestPoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(60).Draw(t, "points")
		stars := starsOf(points)
		targets := slices.Concat(points, clouds(20).Draw(t, "targets"))
		for corner := range int64(8) {
			targets = append(targets, Point{(corner&1*2 - 1) * Limit, (corner&2 - 1) * Limit, (corner&4/2 - 1) * Limit})
		}
		for _, target := range targets {
			nearest := slices.MinFunc(points, func(a, b Point) int { return Nearer(target, a, b) })
			for at, p := range points {
				nearer := func(i int) bool { return Nearer(target, points[i], p) < 0 }
				if Nearer(target, nearest, p) < 0 && !slices.ContainsFunc(stars[at].Neighbours(), nearer) {
					t.Fatalf("the way to %v ends at %v, though %v is nearer", target, p, nearest)
				}
			}
		}
	})
}

func TestSmallStars(t *testing.T) {
	for name, c := range map[string]struct {
		others []Point
		want   []int
	}{
		"alone":            {nil, nil},
		"a pair":           {[]Point{{1, 0, 0}}, []int{0}},
		"a line":           {[]Point{{2, 0, 0}, {-7, 0, 0}, {1, 0, 0}, {-8, 0, 0}}, []int{1, 2}},
		"twins":            {[]Point{{0, 0, 0}, {0, 2, 0}, {0, 1, 0}, {0, 2, 0}, {0, 1, 0}}, []int{0, 2, 4}},
		"beyond the limit": {[]Point{{math.MaxInt64, 0, 0}, {Limit, 0, 0}, {math.MinInt64, 0, 0}}, []int{0, 1, 2}},
	} {
		star := StarOf(Point{}, c.others)
		if got := star.Neighbours(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		if star.Around(-1) != nil || star.Around(len(c.others)) != nil {
			t.Errorf("%s: got points around an index that is out of range", name)
		}
	}
}

func TestNearerIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := clouds(12).Draw(t, "points")
		for _, target := range append(clouds(4).Draw(t, "targets"), points[0], Point{}) {
			for _, a := range points {
				for _, b := range points {
					want := bigSquare(a.minus(target)).Cmp(bigSquare(b.minus(target)))
					if got := Nearer(target, a, b); got != want {
						t.Fatalf("Nearer(%v, %v, %v): got %d, want %d", target, a, b, got, want)
					}
				}
			}
		}
	})
}

func TestRoundingStaysWithinDoubt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		points := append(clouds(60).Draw(t, "points"), farVertices[:]...)
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 50 {
			var sites [4]site
			offsets, heights := []Point{{}}, map[Point]*big.Int{{}: new(big.Int)}
			for i := range sites {
				offset := points[r.IntN(len(points))].minus(points[0])
				sites[i], offsets, heights[offset] = siteAt(offset), append(offsets, offset), bigSquare(offset)
			}
			want := determinant(matrix(offsets, heights))
			s := sphereThrough(&sites[0], &sites[1], &sites[2])
			depth, doubt := s.depth(&sites[3])
			got, _ := big.NewFloat(-depth).Int(nil)
			if off, _ := got.Sub(got, want).Float64(); math.Abs(off) > doubt {
				t.Fatalf("%v: the depth is off by %g, over the bound of %g", offsets, off, doubt)
			}
		}
	})
}

func BenchmarkStarOf(b *testing.B) {
	run := func(name string, point func(r *rand.Rand) Point) {
		b.Run(name, func(b *testing.B) {
			r := rand.New(rand.NewPCG(1, 0))
			sets := make([][81]Point, 64)
			for i := range sets {
				for k := range sets[i] {
					sets[i][k] = point(r)
				}
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				set := &sets[i%len(sets)]
				StarOf(set[0], set[1:])
			}
		})
	}
	for _, shape := range shapes {
		run(shape.name, shape.point)
	}
	run("wide", func(r *rand.Rand) Point { return within(r, 1e8) })
	run("flat", func(r *rand.Rand) Point { p := within(r, 1e8); return Point{p[0], p[1], 0} })
	run("rounded line", func(r *rand.Rand) Point { x := r.Int64N(1e8); return Point{x, x / 3, x / 7} })
	run("far cluster", func(r *rand.Rand) Point { return Point{Limit - 9, Limit - 9, Limit - 9}.minus(within(r, 9)) })
	run("two clusters", func(r *rand.Rand) Point { return Point{r.Int64N(2) * (Limit - 9), 0, 0}.minus(within(r, 9)) })
}

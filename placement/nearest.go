package placement

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const (
	maxNearest  = 64
	maxSearches = 256
	// On a settled overlay a walk makes k visits. This ends one that is misled.
	maxVisits    = 4 * maxNearest
	maxWalkBytes = maxCourseBytes + 16<<10

	// Each try waits twice as long as the last.
	searchTries = 4
	searchWait  = 2 * time.Second
)

var (
	errBusy     = errors.New("too many searches for the nearest nodes are under way; wait for some to end")
	errNoAnswer = errors.New("no answer came to a search for the nearest nodes; try again when the mesh has settled")
)

type search struct {
	id       uint64
	point    delaunay.Point
	k, tries int
	deadline time.Duration
	done     func([]Site, error)
}

// Nearest finds the k nodes nearest a point, the nearest first, or all if there
// are fewer. k is from 1 to 64. It fails if no answer comes within 30 s.
// Done is called once, perhaps before Nearest returns, and must not call the Overlay.
func (o *Overlay) Nearest(now time.Duration, p Point, k int, done func([]Site, error)) {
	if k < 1 || k > maxNearest {
		done(nil, fmt.Errorf("cannot find the %d nearest nodes; ask for 1 to %d", k, maxNearest))
		return
	}
	if len(o.searches) >= maxSearches {
		o.dropped[full]++
		done(nil, errBusy)
		return
	}
	s := &search{id: o.config.Rand.Uint64(), point: p.exact(), k: k, done: done}
	o.searches = append(o.searches, s)
	o.try(now, s)
	o.flush()
}

func (o *Overlay) try(now time.Duration, s *search) {
	s.deadline = now + searchWait<<s.tries
	s.tries++
	if o.self.placed {
		o.walk(&wire.OverlayWalk{
			Id: s.id, Origin: o.self.wire(), X: s.point[0], Y: s.point[1], Z: s.point[2], K: uint32(s.k),
			Course: courseTo("", s.point),
		})
	}
}

func (o *Overlay) retrySearches(now time.Duration) {
	for _, s := range slices.Clone(o.searches) {
		switch {
		case now < s.deadline:
		case s.tries < searchTries:
			o.try(now, s)
		default:
			o.dropped[unanswered]++
			o.finish(s.id, nil, errNoAnswer)
		}
	}
}

// finish ignores the answer to a search that has ended.
func (o *Overlay) finish(id uint64, found []Site, err error) {
	if i := slices.IndexFunc(o.searches, func(s *search) bool { return s.id == id }); i >= 0 {
		s := o.searches[i]
		o.searches = slices.Delete(o.searches, i, i+1)
		s.done(found[:min(len(found), s.k)], err)
	}
}

func validWalk(w *wire.OverlayWalk) bool {
	unnamed := func(s *wire.OverlaySite) bool { return !validName(s.GetName()) }
	return w.K >= 1 && w.K <= maxNearest && len(w.Visited)+len(w.Ahead) <= int(w.K) && validCourse(w.Course) &&
		!unnamed(w.Origin) && !slices.ContainsFunc(w.Visited, unnamed) && !slices.ContainsFunc(w.Ahead, unnamed)
}

// walk moves a search on: to the node nearest the point, to each that is ahead, and home.
func (o *Overlay) walk(w *wire.OverlayWalk) {
	for {
		l, arrived := o.steer(w.Course)
		switch {
		case l != nil && w.SizeVT() <= maxWalkBytes:
			m := o.compose(l)
			m.Walks = append(m.Walks, w)
			o.grew(l, w.SizeVT()+framingBytes)
			return
		case l == nil && !arrived:
			return
		case l != nil || w.Visits > maxVisits:
			o.dropped[tooFar]++
			return
		case w.Visits > 0 && len(w.Ahead) == 0:
			found := make([]Site, len(w.Visited))
			for i, s := range w.Visited {
				found[i] = siteOf(s).public()
			}
			o.finish(w.Id, found, nil)
			return
		case !o.self.placed:
			o.dropped[noRoute]++
			return
		}
		o.visit(w)
	}
}

// visit adds this node's neighbours to a walk. The next nearest node is always
// a Delaunay neighbour of one that is nearer.
func (o *Overlay) visit(w *wire.OverlayWalk) {
	var sites []site
	visited := map[string]bool{}
	add := func(s site, seen bool) {
		if _, listed := visited[s.name]; !listed {
			sites, visited[s.name] = append(sites, s), seen
		}
	}
	add(o.self.site, true)
	for _, s := range w.Visited {
		add(siteOf(s), true)
	}
	for _, n := range o.star.nodes {
		if n.offer != nil {
			add(n.site, false)
		}
	}
	for _, s := range w.Ahead {
		add(siteOf(s), false)
	}
	point := space.Clamp(w.X, w.Y, w.Z)
	slices.SortFunc(sites, func(a, b site) int { return compare(point, a, b) })

	w.Visits++
	w.Visited, w.Ahead = nil, nil
	for _, s := range sites[:min(len(sites), int(w.K))] {
		if visited[s.name] {
			w.Visited = append(w.Visited, s.wire())
		} else {
			w.Ahead = append(w.Ahead, s.wire())
		}
	}
	next := siteOf(w.Origin)
	if len(w.Ahead) > 0 {
		next = siteOf(w.Ahead[0])
	}
	w.Course = courseTo(next.name, next.at)
}

package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/placement"
)

const (
	// Up to allPairsNodes every ordered pair is tried, and beyond that samplePairs of them.
	allPairsNodes = 250
	samplePairs   = 10_000
	surveyPoints  = 500
	surveyNearest = 100
	// maxNearest is the most nodes that one question asks for.
	maxNearest  = 8
	maxFailures = 8
)

// Survey is what QMEvents found out about the nodes that can reach one another.
type Survey struct {
	Pairs Score `json:"pairs"`
	// AllPairs is false for a sample.
	AllPairs bool  `json:"all_pairs"`
	Points   Score `json:"points"`
	Nearest  Score `json:"k_nearest"`
	// Stretch is a path's delay over the least possible.
	Stretch Spread `json:"stretch"`
	// CoordinateError is the difference between a distance and the least delay, as a share of that delay.
	CoordinateError Spread `json:"coordinate_error"`
	LongestPath     int    `json:"longest_path_links"`
	// Failures describes the first few.
	Failures []string `json:"failures,omitempty"`
}

// Whole reports whether everything arrived where it should.
func (s *Survey) Whole() bool { return s.Pairs.Whole() && s.Points.Whole() && s.Nearest.Whole() }

func (s *Survey) score(score *Score, right bool, failure func() string) {
	if score.add(right); !right && len(s.Failures) < maxFailures {
		s.Failures = append(s.Failures, failure())
	}
}

// Survey measures a mesh that has settled.
func (m *Mesh) Survey(ctx context.Context) (s Survey, err error) {
	r := m.reach()
	if len(r.running) == 0 {
		return s, nil
	}
	for _, measure := range []func(context.Context, reach, *Survey) error{m.surveyPairs, m.surveyPoints, m.surveyNearest} {
		if err := measure(ctx, r, &s); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (m *Mesh) surveyPairs(ctx context.Context, r reach, s *Survey) error {
	var pings []ping
	if s.AllPairs = len(r.running) <= allPairsNodes; s.AllPairs {
		pings = r.pairsFrom(r.running)
	} else {
		pings = m.samplePairs(r, samplePairs)
	}
	if err := m.pingAll(ctx, pings); err != nil {
		return err
	}
	slices.SortStableFunc(pings, func(a, b ping) int { return a.from.index - b.from.index })
	var (
		graph             = m.topology((*cable).works).Graph()
		leastDelays       []time.Duration
		stretches, errors []Figure
	)
	for i, p := range pings {
		if i == 0 || p.from != pings[i-1].from {
			leastDelays = graph.LeastDelays(p.from.index)
		}
		delay, possible := m.delayOf(p.path)
		arrived := possible && p.arrived()
		s.score(&s.Pairs, arrived, func() string { return p.describe(p.to.name) })
		s.LongestPath = max(s.LongestPath, len(p.path)-1)
		least := leastDelays[p.to.index]
		if least == 0 {
			continue
		}
		if arrived {
			stretches = append(stretches, Figure(delay)/Figure(least))
		}
		from, _ := p.from.core.Site()
		to, _ := p.to.core.Site()
		errors = append(errors, Figure((from.Position.Distance(to.Position)-least).Abs())/Figure(least))
	}
	s.Stretch, s.CoordinateError = spreadOf(stretches), spreadOf(errors)
	return nil
}

// pairsFrom pairs each of some nodes with every other that it can reach.
func (r reach) pairsFrom(senders []*node) (pings []ping) {
	for _, from := range senders {
		for _, to := range r.running {
			if to != from && r.connects(from, to) {
				pings = append(pings, ping{from: from, to: to})
			}
		}
	}
	return pings
}

// samplePairs has the nodes take turns to send. One that is alone misses its turn.
func (m *Mesh) samplePairs(r reach, count int) (pings []ping) {
	order := m.samples.Perm(len(r.running))
	for i := 0; i < count && len(order) > 0; i++ {
		from := r.running[order[i%len(order)]]
		if p := r.partWith(from); len(p) > 1 {
			to := p[m.samples.IntN(len(p)-1)]
			if to == from {
				to = p[len(p)-1]
			}
			pings = append(pings, ping{from: from, to: to})
		}
	}
	return pings
}

func (m *Mesh) samplePoints(r reach, count int) (pings []ping) {
	sites := r.sites()
	for i := 0; i < count && len(r.running) > 0; i++ {
		from := r.running[m.samples.IntN(len(r.running))]
		pings = append(pings, ping{from: from, point: randomPoint(m.samples, sites.around(from))})
	}
	return pings
}

func (m *Mesh) surveyPoints(ctx context.Context, r reach, s *Survey) error {
	pings := m.samplePoints(r, surveyPoints)
	if err := m.pingAll(ctx, pings); err != nil {
		return err
	}
	sites := r.sites()
	for _, p := range pings {
		s.score(&s.Points, p.endedNearest(sites.around(p.from)), func() string { return p.describe(fmt.Sprint("the point ", p.point)) })
		s.LongestPath = max(s.LongestPath, len(p.path)-1)
	}
	return nil
}

func (m *Mesh) surveyNearest(ctx context.Context, r reach, s *Survey) error {
	questions := m.samplePoints(r, surveyNearest)
	answers, faults := make([][]string, len(questions)), make([]error, len(questions))
	k := func(i int) int { return 1 + i%maxNearest }
	err := m.askAll(ctx, len(questions), func(i int, done func()) {
		from := questions[i].from
		from.core.Nearest(from.enter(), questions[i].point, k(i), func(found []placement.Site, err error) {
			for _, site := range found {
				answers[i] = append(answers[i], site.Name)
			}
			faults[i] = err
			done()
		})
	})
	if err != nil {
		return err
	}
	sites := r.sites()
	for i, q := range questions {
		s.score(&s.Nearest, faults[i] == nil && areNearest(sites.around(q.from), q.point, k(i), answers[i]), func() string {
			answer := strings.Join(answers[i], " ")
			if faults[i] != nil {
				answer = faults[i].Error()
			}
			return fmt.Sprintf("%s asked for the %d nearest %v, and got: %s", q.from.name, k(i), q.point, answer)
		})
	}
	return nil
}

func (p *ping) describe(target string) string {
	if len(p.path) == 0 {
		return fmt.Sprintf("%s to %s: no answer", p.from.name, target)
	}
	return fmt.Sprintf("%s to %s: it went astray, by %s", p.from.name, target, strings.Join(p.path, " "))
}

package stream

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

const summaryBytes = 144 // without its causes, and with its place in a map

// summary is what an aggregate knows of some readings.
type summary struct {
	causes
	moments
	// values are kept only for a percentile.
	values []float64
}

// moments can be merged, so parts of an aggregate send them.
type moments struct {
	count int64
	// squares is the sum of squared distances from the mean.
	total, squares, least, most, first, last float64
	firstAt, lastAt                          int64
}

func (p *spec) summaryOf(it *Item, x float64) summary {
	s := summary{causes: causesOf(it), moments: moments{1, x, 0, x, x, x, x, it.Time, it.Time}}
	if p.keepsValues() {
		s.values = []float64{x}
	}
	return s
}

// add takes later readings, and changes nothing if it fails. First and last go by time, or else by arrival.
func (s *summary) add(other *summary, byTime bool) error {
	if s.count == 0 {
		*s = summary{other.causes, other.moments, slices.Clone(other.values)}
		return nil
	}
	if err := s.causes.add(other.causes); err != nil {
		return err
	}
	// After Chan, Golub and LeVeque. The conversion forbids a fused multiply-add, so that every processor agrees.
	n, m := float64(s.count), float64(other.count)
	apart := other.total/m - s.total/n
	s.squares += other.squares + float64(apart*apart*(n*m/(n+m)))
	s.count, s.total = s.count+other.count, s.total+other.total
	s.least, s.most = min(s.least, other.least), max(s.most, other.most)
	if byTime && other.firstAt < s.firstAt {
		s.first = other.first
	}
	if s.firstAt = min(s.firstAt, other.firstAt); !byTime || other.lastAt >= s.lastAt {
		s.last, s.lastAt = other.last, other.lastAt
	}
	s.values = append(s.values, other.values...)
	return nil
}

// value needs the values sorted.
func (s *summary) value(p *spec) float64 {
	switch p.fn {
	case "count":
		return float64(s.count)
	case "sum":
		return s.total
	case "avg":
		return s.total / float64(s.count)
	case "min":
		return s.least
	case "max":
		return s.most
	case "stddev":
		return math.Sqrt(s.squares / float64(s.count))
	case "first":
		return s.first
	case "last":
		return s.last
	}
	rank, between := math.Modf(p.quantile * float64(len(s.values)-1))
	below := s.values[int(rank)]
	if between == 0 {
		return below
	}
	return below + float64(between*(s.values[int(rank)+1]-below))
}

func (s *summary) body(p *spec, key string, start, end int64) []byte {
	body := filter.AppendNumber(append(make([]byte, 0, 128+len(key)), `{"value":`...), s.value(p))
	body = strconv.AppendInt(append(body, `,"count":`...), s.count, 10)
	body = appendTime(append(body, `,"start":"`...), start)
	body = append(appendTime(append(body, `","end":"`...), end), '"')
	if key != "" {
		body = append(append(body, `,"key":`...), key...)
	}
	return append(body, '}')
}

func (s *summary) bytes() int { return summaryBytes + s.causes.bytes() + 8*len(s.values) }

func (w *writer) moments(m *moments) {
	w.uint(uint64(m.count))
	for _, x := range [...]float64{m.total, m.squares, m.least, m.most, m.first, m.last} {
		w.float(x)
	}
	w.int(m.firstAt)
	w.int(m.lastAt - m.firstAt)
}

func (r *reader) moments() moments {
	m := moments{r.total(), r.float(), r.float(), r.float(), r.float(), r.float(), r.float(), r.time(), 0}
	m.lastAt = m.firstAt + r.int()
	r.require(m.count > 0)
	return m
}

func (w *writer) summary(s *summary, now time.Duration) {
	w.causes(&s.causes, now)
	w.moments(&s.moments)
	w.count(len(s.values))
	for _, x := range s.values {
		w.float(x)
	}
}

func (r *reader) summary(p *spec, now time.Duration) summary {
	s := summary{causes: r.causes(now), moments: r.moments()}
	for n := r.count(); n > 0 && !r.failed; n-- {
		s.values = append(s.values, r.float())
	}
	r.require(p.keepsValues() == (len(s.values) > 0))
	return s
}

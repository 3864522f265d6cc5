package stream

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

const pointBytes = 40

// regression keeps its window's readings in the order in which they came.
type regression struct {
	immediate
	points []point
	// high is the greatest believed time, at which a time window ends.
	high int64
}

type point struct {
	at      int64
	value   float64
	group   string
	doubted bool
}

func (g *regression) push(c call, _ int, it *Item) {
	p := c.spec
	value, ok := c.numberOf(it)
	if !ok {
		return
	}
	if !p.counted && it.Time <= behind(g.high, p.window) {
		c.fault().Late++
		return
	}
	cause, end := causesOf(it), max(g.high, it.Time)
	// A doubted reading far ahead of this one is an outlier, unless this one is a straggler.
	outlier := func(q point) bool { return q.doubted && q.at > end+leastJump }
	inWindow := func(q point) bool { return !outlier(q) && (p.counted || q.at > end-p.window) }

	var line fit
	line.add(0, value)
	for _, q := range slices.Backward(g.points) {
		if p.counted && line.n >= float64(p.window) {
			break
		}
		if !inWindow(q) {
			continue
		}
		var err error
		if cause.group, err = stricter(cause.group, q.group); err != nil {
			c.refuse(it, err)
			return
		}
		line.add(seconds(it.Time, q.at), q.value)
	}
	if !it.doubted && it.Time >= g.high {
		g.points, g.high = slices.DeleteFunc(g.points, func(q point) bool { return !inWindow(q) }), it.Time
	}
	g.points = append(g.points, point{it.Time, value, it.Group, it.doubted})
	if p.counted {
		g.points = g.points[max(len(g.points)-int(p.window)-maxDoubts, 0):]
	}
	if g.bytes() > c.step.mostState() {
		g.points = g.points[1:]
		c.fault().Evicted++
	}
	if line.xx > 0 && p.hasStarted(value) {
		c.emit(cause.answer(c.host, it, p.forecast(line, value)))
	}
}

// seconds is to - from, also where that overflows in nanoseconds.
func seconds(from, to int64) float64 {
	return float64(to/1e9-from/1e9) + float64(to%1e9-from%1e9)/1e9
}

func (p *spec) hasStarted(value float64) bool {
	if p.alarm < p.start {
		return value <= p.start
	}
	return math.IsNaN(p.start) || value >= p.start
}

// forecast counts from the line's value at the reading, which is steadier than the reading's own.
func (p *spec) forecast(line fit, value float64) []byte {
	slope := line.xy / line.xx
	level := line.y - slope*line.x
	remaining := (p.alarm - level) / slope
	switch {
	case p.alarm > p.start && level >= p.alarm, p.alarm < p.start && level <= p.alarm:
		remaining = 0
	case remaining < 0:
		remaining = math.NaN()
	}
	body := filter.AppendNumber([]byte(`{"value":`), value)
	body = filter.AppendNumber(append(body, `,"slope":`...), slope)
	body = filter.AppendNumber(append(body, `,"remaining":`...), remaining)
	return append(strconv.AppendInt(append(body, `,"count":`...), int64(line.n), 10), '}')
}

// fit holds means and centred sums, by Welford's method.
type fit struct{ n, x, y, xx, xy float64 }

func (f *fit) add(x, y float64) {
	f.n++
	dx := x - f.x
	f.x, f.y = f.x+dx/f.n, f.y+(y-f.y)/f.n
	// The conversions forbid a fused multiply-add, so that every processor agrees.
	f.xx, f.xy = f.xx+float64(dx*(x-f.x)), f.xy+float64(dx*(y-f.y))
}

func (g *regression) bytes() int { return len(g.points) * pointBytes }

func (g *regression) save(w *writer, _ time.Duration) {
	w.int(g.high)
	w.count(len(g.points))
	for _, q := range g.points {
		w.int(q.at)
		w.float(q.value)
		w.text(q.group)
		w.flags(q.doubted)
	}
}

func (g *regression) load(r *reader, _ *spec, _ time.Duration) {
	g.high = r.mark()
	for n := r.count(); n > 0 && !r.failed; n-- {
		q := point{at: r.time(), value: r.float(), group: r.text()}
		r.flags(&q.doubted)
		g.points = append(g.points, q)
	}
}

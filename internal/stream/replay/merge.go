package replay

import (
	"iter"
	"math"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/operators"
)

// Log is one publisher's events, in their own order.
type Log struct {
	// Pattern covers their subjects.
	Pattern string
	Items   iter.Seq[*stream.Item]
}

// lookAhead is how many events date a log's position, so that a row of outliers does not hold it back.
const lookAhead = 256

type cursor struct {
	next  func() (*stream.Item, bool)
	ahead []*stream.Item
	// at is the least time ahead.
	at int64
}

func (c *cursor) fill() {
	for len(c.ahead) < lookAhead {
		it, ok := c.next()
		if !ok {
			break
		}
		c.ahead = append(c.ahead, it)
	}
	c.at = math.MaxInt64
	for _, it := range c.ahead {
		c.at = min(c.at, it.Time)
	}
}

// earliest is -1 once all have ended.
func earliest(cursors []cursor) int {
	first := -1
	for i, c := range cursors {
		if len(c.ahead) > 0 && (first < 0 || c.at < cursors[first].at) {
			first = i
		}
	}
	return first
}

// Run merges logs by time, and runs queries over them to the end. Generators run
// for the given span from the first event's time, or with no event from now.
func Run(queries []*operators.Query, logs []Log, now time.Time, span time.Duration, modules *Modules, publish func(stream.Result)) []*Query {
	cursors, patterns := make([]cursor, len(logs)), make([]string, len(logs))
	for i, log := range logs {
		next, stop := iter.Pull(log.Items)
		defer stop()
		cursors[i].next, patterns[i] = next, log.Pattern
		cursors[i].fill()
	}
	start := now
	if first := earliest(cursors); first >= 0 {
		start = time.Unix(0, cursors[first].at)
	}
	running := make([]*Query, len(queries))
	for i, q := range queries {
		running[i] = New(q, patterns, start, modules, publish)
		for log, c := range cursors {
			running[i].Begin(log, c.at)
			for _, it := range c.ahead {
				running[i].Expect(it.Subject)
			}
		}
	}
	for log := earliest(cursors); log >= 0; log = earliest(cursors) {
		c := &cursors[log]
		it, elapsed := c.ahead[0], time.Unix(0, c.at).Sub(start)
		c.ahead = c.ahead[1:]
		c.fill()
		for _, r := range running {
			r.Generate(min(elapsed, span))
			if r.Push(log, it); len(c.ahead) == 0 {
				r.End(log)
			}
		}
	}
	for _, r := range running {
		r.Generate(span)
		r.Flush()
	}
	return running
}

package stream

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
)

// causesBytes is the size of a causes, without its strings.
const causesBytes = 88

// causes is what a result inherits from the items that it is made of.
type causes struct {
	// sum adds up their ids, so that their order does not show.
	sum ID
	// taken is the latest, subject the last one's, and trace that of the last that is sampled, or else has one.
	taken          time.Duration
	subject, group string
	trace          event.Trace
	sampled        bool
	passed         uint8
}

func causesOf(it *Item) causes {
	return causes{it.ID, it.Taken, it.Subject, it.Group, it.Trace, it.Sampled, it.Passed}
}

// stricter returns the group that lies within the other.
func stricter(a, b string) (string, error) {
	switch {
	case a == b, b == "", a != "" && group.Within(a, b):
		return a, nil
	case a == "", group.Within(b, a):
		return b, nil
	}
	return "", fmt.Errorf("events that are confidential to %q and to %q cannot be combined, since neither group lies within the other", a, b)
}

// add changes nothing if it fails.
func (c *causes) add(other causes) error {
	strictest, err := stricter(c.group, other.group)
	if err != nil {
		return err
	}
	for _, half := range [...]int{0, 8} {
		binary.BigEndian.PutUint64(c.sum[half:], binary.BigEndian.Uint64(c.sum[half:])+binary.BigEndian.Uint64(other.sum[half:]))
	}
	if other.sampled || !c.sampled && other.trace != (event.Trace{}) {
		c.trace, c.sampled = other.trace, other.sampled
	}
	c.taken, c.subject, c.group, c.passed = max(c.taken, other.taken), other.subject, strictest, max(c.passed, other.passed)
	return nil
}

// result makes a new event, which no mark can make late.
func (c *causes) result(host *Host, at int64, body []byte) *Item {
	at = min(max(at, -maxTime), maxTime)
	return &Item{
		Subject: c.subject, Body: body, Time: at, Mark: NoMark, Taken: c.taken, Origin: host.Node,
		Group: c.group, Trace: c.trace, Sampled: c.sampled, Passed: c.passed, ID: c.sum.at(at),
	}
}

// answer makes a new event that one item sets off at once, and that has its place in time.
func (c *causes) answer(host *Host, to *Item, body []byte) *Item {
	it := c.result(host, to.Time, body)
	it.Mark, it.Taken, it.doubted = to.Mark, to.Taken, to.doubted
	return it
}

func (c *causes) bytes() int { return causesBytes + len(c.subject) + len(c.group) }

func (w *writer) causes(c *causes, now time.Duration) {
	traced := c.trace != event.Trace{}
	w.raw(c.sum[:])
	w.age(now, c.taken)
	w.text(c.subject)
	w.text(c.group)
	w.uint(uint64(c.passed))
	if w.flags(traced, c.sampled); traced {
		w.raw(c.trace.TraceID[:])
		w.raw(c.trace.SpanID[:])
	}
}

func (r *reader) causes(now time.Duration) (c causes) {
	r.raw(c.sum[:])
	c.taken, c.subject, c.group, c.passed = r.age(now), r.text(), r.text(), uint8(r.uint())
	var traced bool
	if r.flags(&traced, &c.sampled); traced {
		r.raw(c.trace.TraceID[:])
		r.raw(c.trace.SpanID[:])
	}
	return c
}

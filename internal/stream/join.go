package stream

import (
	"bytes"
	"slices"
	"sort"
	"time"
)

const (
	halfBytes = 48 // without its causes
	// A side with room for fewHalves keeps it.
	fewHalves = 4
)

// join keeps each side's events, in order of time, until the other side has passed them.
type join struct {
	immediate
	sides [2][]half
	size  int
}

// half is one side of the pairs to come.
type half struct {
	causes
	at        int64
	key, data string
	doubted   bool
}

func (h *half) bytes() int { return halfBytes + h.causes.bytes() + len(h.key) + len(h.data) }

// from is the index of the first at or after a time.
func from(side []half, at int64) int {
	return sort.Search(len(side), func(i int) bool { return side[i].at >= at })
}

func (j *join) push(c call, port int, it *Item) {
	if it.Time < behind(it.Mark, c.spec.lateness) {
		c.fault().Late++
		return
	}
	key, ok := c.keyOf(it)
	if !ok {
		return
	}
	var room [256]byte
	data, err := appendData(room[:0], it)
	if err != nil {
		c.refuse(it, err)
		return
	}
	h := half{causesOf(it), it.Time, key, string(data), it.doubted}
	others := j.sides[1-port]
	for i := from(others, h.at-c.spec.within); i < len(others) && others[i].at <= h.at+c.spec.within; i++ {
		if others[i].key == key {
			var pair [2]*half
			pair[port], pair[1-port] = &h, &others[i]
			c.emitPair(it, pair[0], pair[1])
		}
	}
	j.sides[port], j.size = slices.Insert(j.sides[port], from(j.sides[port], h.at+1), h), j.size+h.bytes()
	for j.size > c.step.mostState() {
		fuller := 0
		if len(j.sides[1]) > len(j.sides[0]) {
			fuller = 1
		}
		j.forget(fuller, 1)
		c.fault().Evicted++
	}
}

// emitPair makes the same event whichever half came first.
func (c call) emitPair(arrived *Item, left, right *half) {
	both, later := left.causes, right.causes
	if left.at > right.at {
		both, later = later, both
	}
	if err := both.add(later); err != nil {
		c.refuse(arrived, err)
		return
	}
	both.sum, both.subject = left.sum.with(right.sum), left.subject
	body := bytes.NewBuffer(make([]byte, 0, len(left.data)+len(right.data)+len(`{"left":,"right":}`)))
	for _, part := range [...]string{`{"left":`, left.data, `,"right":`, right.data, "}"} {
		body.WriteString(part)
	}
	pair := both.result(c.host, max(left.at, right.at), body.Bytes())
	if pair.doubted = left.doubted && right.doubted; len(c.spec.fields) > 0 {
		assigned, err := c.assign(pair)
		if err != nil {
			c.refuse(pair, err)
			return
		}
		pair.Body, pair.input = assigned, nil
	}
	c.emit(pair)
}

func (j *join) advance(c call) int64 {
	least := c.progress()
	for port := range j.sides {
		other, waited := c.progressOf(1 - port)
		if !waited {
			other = least
		}
		j.forget(port, from(j.sides[port], behind(other, c.spec.lateness+c.spec.within)))
	}
	return behind(least, c.spec.lateness)
}

// forget drops a side's n oldest.
func (j *join) forget(port, n int) {
	side := j.sides[port]
	for i := range n {
		j.size -= side[i].bytes()
	}
	if cap(side) <= fewHalves {
		j.sides[port] = slices.Delete(side, 0, n)
		return
	}
	clear(side[:n])
	if j.sides[port] = side[n:]; n == len(side) {
		j.sides[port] = nil
	}
}

func (j *join) retract(_ *spec, at int64) {
	for port, side := range j.sides {
		j.sides[port] = slices.DeleteFunc(side, func(h half) bool {
			if h.doubted && h.at == at {
				j.size -= h.bytes()
				return true
			}
			return false
		})
	}
}

func (j *join) bytes() int { return j.size }

func (j *join) save(w *writer, now time.Duration) {
	for _, side := range j.sides {
		w.count(len(side))
		for i := range side {
			h := &side[i]
			w.causes(&h.causes, now)
			w.int(h.at)
			w.text(h.key)
			w.text(h.data)
			w.flags(h.doubted)
		}
	}
}

func (j *join) load(r *reader, _ *spec, now time.Duration) {
	for port := range j.sides {
		for n := r.count(); n > 0 && !r.failed; n-- {
			h := half{causes: r.causes(now), at: r.time(), key: r.text(), data: r.text()}
			r.flags(&h.doubted)
			j.sides[port], j.size = append(j.sides[port], h), j.size+h.bytes()
		}
	}
}

package event

const (
	// maxPoolBytes bounds what a Pool holds. Each event counts for cellBytes beside its payload.
	maxPoolBytes, cellBytes = 4 << 20, 384
	// maxPooledPayload bounds the memory for headers and body that goes back with an event.
	maxPooledPayload = 4 << 10
)

// Pool lets a busy node use the same few events again and again. Its zero value is empty.
//
// Most events are shared, and are left to the collector. One goes back only
// if it has been declared Sole, and then by whoever ends its only Copy.
type Pool struct {
	free  []*cell
	bytes int
}

// cell is an event with room for what it usually refers to.
type cell struct {
	Event
	targets [1]Target
	timesUS [4]uint64
	payload []byte
	sole    bool
}

// New returns an event that is blank but for a copy of a header and a body. A nil Pool makes a new one.
func (p *Pool) New(header, body []byte) *Event {
	var c *cell
	if p == nil || len(p.free) == 0 {
		c = new(cell)
	} else {
		last := len(p.free) - 1
		c, p.free[last], p.free = p.free[last], nil, p.free[:last]
		p.bytes -= cellBytes + cap(c.payload)
		c.Event = Event{}
	}
	// A queue counts an event by its size, so it must not hold much more.
	size := len(header) + len(body)
	if size > cap(c.payload) || cap(c.payload) > 2*size+64 {
		c.payload = make([]byte, 0, (size+15)&^15)
	}
	payload := append(append(c.payload, header...), body...)
	c.Header, c.Body, c.cell = payload[:len(header):len(header)], payload[len(header):size:size], c
	return &c.Event
}

// Done takes an event back if it is Sole. It can still be read until the next New.
func (p *Pool) Done(e *Event) {
	c := e.own()
	if p == nil || c == nil || !c.sole {
		return
	}
	c.sole = false
	if size := cap(c.payload); size <= maxPooledPayload && e.Size() <= maxPooledPayload && p.bytes < maxPoolBytes {
		p.free, p.bytes = append(p.free, c), p.bytes+cellBytes+size
	}
}

// own is nil unless a Pool made this very event, and not one that it is a copy of.
func (e *Event) own() *cell {
	if e.cell == nil || &e.cell.Event != e {
		return nil
	}
	return e.cell
}

// Sole declares that nothing but one Copy refers to the event, or to its header, body, times or targets.
func (e *Event) Sole() {
	if c := e.own(); c != nil {
		c.sole = true
	}
}

// Room is empty memory for the event's first targets and times, or nil. Only one caller may use it.
func (e *Event) Room() (targets []Target, timesUS []uint64) {
	if c := e.own(); c != nil {
		return c.targets[:0], c.timesUS[:0]
	}
	return nil, nil
}

// Empty leaves what it holds to the collector.
func (p *Pool) Empty() {
	if p != nil {
		*p = Pool{}
	}
}

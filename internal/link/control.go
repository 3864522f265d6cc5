package link

import "slices"

// While events wait too, QMEvents get one byte for every qmShare bytes of
// theirs, after a burst of qmBurstBytes.
const (
	qmShare      = 3
	qmBurstBytes = 4 << 10
)

// control holds the QMEvents that wait, in order.
type control struct {
	waiting [][]byte
	// offset is how much of the first has been sent.
	offset int
	bytes  int
	// beforeData counts those that must go before any event.
	beforeData int
	// ahead counts those at the front that no other may pass.
	ahead     int
	debtBytes int
}

func (c *control) push(qmEvent []byte) {
	c.waiting = append(c.waiting, qmEvent)
	c.bytes += len(qmEvent)
}

func (c *control) pushAhead(qmEvent []byte) {
	at := max(c.ahead, c.beforeData, min(c.offset, 1))
	c.waiting, c.ahead = slices.Insert(c.waiting, at, qmEvent), at+1
	c.bytes += len(qmEvent)
}

// truncate keeps only a QMEvent that is partly sent.
func (c *control) truncate() {
	if c.offset == 0 {
		*c = control{}
		return
	}
	*c = control{waiting: c.waiting[:1], offset: c.offset, bytes: len(c.waiting[0]) - c.offset}
}

// withinShare reports whether QMEvents may go ahead of events.
func (c *control) withinShare() bool { return c.debtBytes < qmShare*qmBurstBytes }

// eventsSent pays for QMEvents with the bytes of events.
func (c *control) eventsSent(n int) { c.debtBytes = max(0, c.debtBytes-n) }

// next takes up to n bytes, and says whether their QMEvent goes on.
func (c *control) next(n int) (piece []byte, more bool) {
	rest := c.waiting[0][c.offset:]
	piece, more = rest[:min(n, len(rest))], n < len(rest)
	c.offset += len(piece)
	c.bytes -= len(piece)
	// Debt run up on an otherwise idle link is forgiven after one frame of events.
	c.debtBytes = min(c.debtBytes, qmShare*qmBurstBytes) + qmShare*len(piece)
	if !more {
		c.waiting[0] = nil
		c.waiting, c.offset = c.waiting[1:], 0
		c.beforeData, c.ahead = max(0, c.beforeData-1), max(0, c.ahead-1)
	}
	return piece, more
}

package broker

import (
	"time"

	"github.com/weir-mesh/weir/internal/leaf"
)

// On a local link the processor is the bottleneck, and a reader that takes in
// all it can starves the writer: the queue fills and sheds, though the link has
// room. So while such a link lags, a reader waits for it, which slows the
// publishers. It never waits so long that it falls below these rates, or a flood
// would hold up the alarms behind it.
const (
	leastEventsPerSecond = 50_000
	leastBytesPerSecond  = 40 << 20
	pauseStep            = 250 * time.Microsecond
)

// readAll hands operations to handle until either fails. All that have arrived
// share a turn, so that links find whole batches.
func (c *core) readAll(r *leaf.Reader, handle func(*leaf.Op) (events int, err error)) error {
	var op leaf.Op
	for {
		err := r.Read(&op)
		events, bytes := 0, 0
		c.enter()
		for err == nil {
			var n int
			n, err = handle(&op)
			if events, bytes = events+n, bytes+len(op.Header)+len(op.Body); err != nil || !r.Ready() {
				break
			}
			err = r.Read(&op)
		}
		c.mesh.SpreadInterest(c.now)
		if err == nil {
			c.waitForLocalLinks(events, bytes)
		}
		c.leave()
		if err != nil {
			return err
		}
	}
}

// waitForLocalLinks may give up the turn, after so much was taken in it.
func (c *core) waitForLocalLinks(events, bytes int) {
	pause := max(time.Duration(events)*time.Second/leastEventsPerSecond, time.Duration(bytes)*time.Second/leastBytesPerSecond)
	for until := c.now + pause; c.now+2*pauseStep < until && c.mesh.Lagging(); {
		c.leave()
		time.Sleep(pauseStep)
		c.enter()
	}
}

package telemetry

import (
	"encoding/json"

	"go.opentelemetry.io/otel/attribute"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pool"
)

const (
	labelPool  = attribute.Key("pool")
	labelState = attribute.Key("state")
)

func (c *collection) addPools(pools []api.PoolStatus) {
	for _, p := range pools {
		name := labelPool.String(p.Name)
		c.gauge(metric{"weir.pool.wait", "s", "What a job that came now is expected to wait."}, p.WaitMS/1000, name)
		var r api.PoolReport
		if json.Unmarshal(p.Report, &r) != nil {
			continue // it has sent none yet, or is some other program than weir work
		}
		workers := metric{"weir.pool.workers", "{worker}", "Its workers."}
		c.gauge(workers, float64(r.Busy), name, labelState.String("busy"))
		c.gauge(workers, float64(r.Down), name, labelState.String("down"))
		c.gauge(workers, float64(r.Workers-r.Busy-r.Down), name, labelState.String("idle"))
		c.gauge(metric{"weir.pool.queued", "{job}", "Jobs that wait for a worker."}, float64(r.Queued), name)
		c.count(metric{"weir.pool.done", "{job}", "Jobs that it has done."}, r.Done, name)
		c.count(metric{"weir.pool.restarts", "{restart}", "Workers that it has started again."}, r.Restarts, name)
		// A client writes the report, so it does not get to name series.
		for why := pool.Done + 1; why <= pool.Stopped; why++ {
			c.count(metric{"weir.pool.dropped", "{job}", "Jobs that it has given up."}, r.Dropped[why.String()], name, labelReason.String(why.String()))
		}
	}
}

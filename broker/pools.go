package broker

import (
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
)

func (c *core) serveLoad(r api.LoadRequest, from asker) error {
	id, ok := from.local.private[r.Deliver]
	switch {
	case !ok:
		return mesh.ErrNoPool
	case r.Workers < 1 || r.Workers > api.MaxWorkers || r.Idle > r.Workers:
		return fmt.Errorf("workers is %d and idle %d; give from 1 to %d workers, and no more that are idle", r.Workers, r.Idle, api.MaxWorkers)
	case min(r.Idle, r.Jobs, r.Room) < 0 || min(r.WaitMS, r.ServiceMS) < 0 || r.Room > 1<<30:
		return fmt.Errorf("a count or a time of the load is out of range; give 0 or more, and a room of %d at most", 1<<30)
	case len(r.Report) > api.MaxReportBytes:
		return fmt.Errorf("the report has %d bytes; send %d at most", len(r.Report), api.MaxReportBytes)
	}
	if err := c.mesh.SetLoad(c.now, id, r); err != nil {
		return err
	}
	if r.Leaving && !c.private[id].durable {
		c.endPrivate(from.room, r.Deliver)
	}
	answerer[api.OK](c, from)(api.OK{OK: true}, nil)
	return nil
}

func (r *room) visiblePools(all []api.Pool) []api.Pool {
	return slices.DeleteFunc(all, func(p api.Pool) bool { return !r.maySubscribe(p.Subject) || p.Durable && !r.mayReadAll(p.Subject) })
}

// hidePool takes out what the user may not know. A report names the types of all the pool's jobs.
func (r *room) hidePool(p *api.PoolStatus) {
	if p == nil {
		return
	}
	if p.Others = r.visiblePools(p.Others); !r.mayReadAll(p.Subject) {
		p.Report = nil
	}
}

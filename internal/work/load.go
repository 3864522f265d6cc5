package work

import (
	"context"
	"encoding/json"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/pool"
)

const (
	// loadGap is the least time between two loads that the node is told.
	loadGap = 2 * time.Millisecond
	// The node gets the report every beat while there are jobs, and otherwise every idleBeats.
	beat      = 250 * time.Millisecond
	idleBeats = 4
	// leaveWait is how long the node may take to confirm that the pool gets no more jobs.
	leaveWait = 5 * time.Second
)

// telling is what the node has been told of the pool.
type telling struct {
	// loadStale and reportStale are set by any change since.
	loadStale, reportStale bool
	loadAt                 time.Duration
	beats                  int
}

func (r *runner) load(withReport bool) api.LoadRequest {
	load := r.core.Load(r.now())
	load.Deliver, load.Leaving = r.sub.Deliver(), r.leaving
	r.told.loadStale, r.told.loadAt = false, r.now()
	if withReport {
		load.Report, _ = json.Marshal(r.report()) // it holds only strings and finite numbers
		r.told.reportStale = false
	}
	return load
}

// tellLoad needs no answer. If the connection is down, the node is told again once it is back.
func (r *runner) tellLoad(withReport bool) {
	body, _ := json.Marshal(r.load(withReport)) // as above
	_ = r.conn.NATS.Publish(api.SubjectLoad, body)
}

func (r *runner) report() api.PoolReport {
	report := r.core.Report(r.now(), r.TargetWait)
	unread := r.sub.Dropped()
	report.Taken += unread
	report.Dropped[pool.Full.String()] += unread
	report.Unsent = r.post.unsent.Load()
	return report
}

func (r *runner) onBeat() {
	r.told.beats++
	idleBeat := r.told.beats%idleBeats == 0
	if idleBeat {
		r.killFrozen()
		r.warnings.release(false)
	}
	if idleBeat || r.told.reportStale || r.core.Jobs() > 0 {
		r.tellLoad(true)
	}
}

// leave has the node send no more. Jobs that it has sent already are still taken, unless it keeps them.
func (r *runner) leave() {
	if r.leaving = true; r.durable() {
		r.tellLoad(false)
		r.stopIntake()
		return
	}
	load := r.load(false)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), leaveWait)
		defer cancel()
		_, _ = nodeconn.Call[api.OK](ctx, r.conn, api.SubjectLoad, load) // a node that does not answer sends no jobs either
		r.sub.Drain()
	}()
}

package pool

import (
	"container/list"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
)

// Job is an event as a pool sees it. It belongs to the pool from Offer until its Finish.
type Job struct {
	// ID is the driver's.
	ID       uint64
	Type     string
	Priority int
	Bytes    int
	// Expires is zero if it does not.
	Expires time.Duration
	// Kept is set if its node keeps it until it is acknowledged. The node bounds
	// those, so one is never refused for want of room or of a working worker.
	Kept bool

	// Wait ran until its first attempt. Failure is what ended the latest that failed.
	Wait     time.Duration
	Attempts int
	Failure  error

	// number orders jobs that arrived at the same time too.
	number  uint64
	arrived time.Duration
	worker  int
	// read counts the failed attempts in which a worker took it in, and unread the others that count.
	read, unread int
	kind         *kind
	// While it waits it has a place in a line, and one among its lane's jobs of its priority.
	line           *line
	inLine, inLane *list.Element
	estimate       time.Duration
	expiry         timer.Timer
}

// Outcome is what became of a job.
type Outcome uint8

// The outcomes. All but Done are drops.
const (
	Done     Outcome = iota
	Expired          // its validity ran out before it could start
	Full             // the queue had no room
	NoLane           // every worker is reserved for other types
	NoWorker         // the workers keep failing as they start
	Failed           // it has used up its attempts
	Stopped          // the pool is closing
	numOutcomes
)

var outcomeNames = [numOutcomes]string{
	Done: "done", Expired: "expired", Full: "full", NoLane: "no_lane", NoWorker: "no_worker", Failed: "failed", Stopped: "stopped",
}

// String is the outcome's name in reports and traces.
func (o Outcome) String() string { return outcomeNames[o] }

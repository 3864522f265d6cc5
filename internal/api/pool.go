package api

import "encoding/json"

// The subjects of pools: subscriptions that require a share.
const (
	SubjectLoad  = Prefix + "LOAD"  // LoadRequest → OK
	SubjectPools = Prefix + "POOLS" // no body → PoolList
)

// The further headers of an event for a pool, which also gets HeaderValidFor.
// They count what its topic gave it, which its own attributes do not show.
const (
	HeaderPriority        = "Weir-Priority"
	HeaderConfidentiality = "Weir-Confidentiality" // absent if it has none
)

// The further codes of an Error, with which a pool answers a job.
const (
	CodeFailed  Code = "failed"
	CodeExpired Code = "expired"
)

// MaxReportBytes bounds LoadRequest.Report, and MaxWorkers its Workers.
const (
	MaxReportBytes = 64 << 10
	MaxWorkers     = 4096
)

// LoadRequest tells a node how busy one of its pools is. It needs no reply subject.
type LoadRequest struct {
	// Deliver is that of the pool's SubRequest.
	Deliver string `json:"deliver"`
	Workers int    `json:"workers"`
	Idle    int    `json:"idle"`
	// Jobs counts those that it has taken and not finished, and Room those that it could still queue.
	Jobs int `json:"jobs"`
	Room int `json:"room"`
	// WaitMS is what a job that came now would wait, and ServiceMS what one takes, or 0 if that is unknown.
	WaitMS    float64 `json:"wait_ms"`
	ServiceMS float64 `json:"service_ms"`
	// Paused asks for no jobs that another pool could take. A durable pool is then handed none at all.
	Paused bool `json:"paused,omitempty"`
	// Leaving pauses a durable pool, and ends another. No job follows the reply.
	Leaving bool `json:"leaving,omitempty"`
	// Report is kept for WhyReply until the next. `weir work` sends a PoolReport.
	Report json.RawMessage `json:"report,omitempty"`
}

// PoolList is sorted by share, node and name.
type PoolList struct {
	// Node is the one that was asked.
	Node  string `json:"node"`
	Pools []Pool `json:"pools"`
}

// The values of Pool.State, besides DurableAway and DurableUnreachable.
const (
	PoolWorking = "working"
	PoolPaused  = "paused"
	PoolEnded   = "ended" // only in the last report of `weir work`
)

// Pool is a subscription that shares its events with others.
type Pool struct {
	Name    string `json:"name"`
	Node    string `json:"node"`
	Subject string `json:"subject"`
	Share   string `json:"share"`
	State   string `json:"state"`
	Durable bool   `json:"durable,omitempty"`
	Workers int    `json:"workers,omitempty"`
}

// PoolStatus is a pool as its own node sees it.
type PoolStatus struct {
	Pool
	// WaitMS is what the node expects a job that came now to wait.
	WaitMS float64 `json:"expected_wait_ms"`
	// Others are the pools of the same share.
	Others []Pool `json:"others,omitempty"`
	// Report is its latest. It is absent for an asker who may not read all of its jobs.
	Report json.RawMessage `json:"report,omitempty"`
}

// PoolReport is what a pool has measured.
type PoolReport struct {
	Strategy      string  `json:"strategy"`
	UptimeSeconds float64 `json:"uptime_s"`
	Workers       int     `json:"workers"`
	Busy          int     `json:"busy"`
	Down          int     `json:"down"`
	Queued        int     `json:"queued"`
	// Problem is the latest failure of a worker that has not recovered.
	Problem string `json:"problem,omitempty"`

	// Each job that was taken is queued, running, done or dropped.
	Taken    uint64            `json:"taken"`
	Done     uint64            `json:"done"`
	Dropped  map[string]uint64 `json:"dropped"`
	Retries  uint64            `json:"retries"`
	Restarts uint64            `json:"restarts"`
	// Unsent counts the answers, results and dead letters that could not be published.
	Unsent uint64 `json:"unsent"`

	Demand
	// TargetWaitMS is the mean wait that WorkersNeeded would keep.
	TargetWaitMS  float64 `json:"target_wait_ms"`
	WorkersNeeded int     `json:"workers_needed"`

	Types []JobType `json:"types"`
}

// Demand is measured over the last minute or so.
type Demand struct {
	Utilisation   float64 `json:"utilisation"`
	JobsPerSecond float64 `json:"jobs_per_s"`
	ServiceMS     float64 `json:"service_ms"`
	// ServiceCV is the standard deviation of the service time, over its mean.
	ServiceCV float64 `json:"service_cv"`
}

// JobType counts from the pool's start.
type JobType struct {
	Type    string `json:"type"`
	Done    uint64 `json:"done"`
	Dropped uint64 `json:"dropped"`
	Wait    Times  `json:"wait_ms"`
	Service Times  `json:"service_ms"`
}

// Times sums up durations, in milliseconds.
type Times struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P95  float64 `json:"p95"`
	Max  float64 `json:"max"`
}

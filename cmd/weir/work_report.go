package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pool"
)

// poolView is a pool and its report, which may be nil, as one object.
type poolView struct {
	api.Pool
	// Workers hides the two of the embedded structs, which would cancel each other.
	Workers int     `json:"workers"`
	WaitMS  float64 `json:"expected_wait_ms"`
	Backlog *uint64 `json:"backlog,omitempty"`
	*api.PoolReport
}

func viewOf(reply api.WhyReply) poolView {
	view := poolView{Pool: reply.Pool.Pool, WaitMS: reply.Pool.WaitMS}
	if report := new(api.PoolReport); json.Unmarshal(reply.Pool.Report, report) == nil && report.Strategy != "" {
		view.PoolReport = report
	}
	if reply.Durable != nil {
		view.Backlog = &reply.Durable.Backlog
	}
	return view
}

func (v poolView) aimAt(target time.Duration) {
	if r := v.PoolReport; r != nil {
		r.TargetWaitMS, r.WorkersNeeded = float64(target.Microseconds())/1e3, pool.WorkersNeeded(r.Demand, target)
	}
}

func printPool(w io.Writer, v poolView, asJSON bool) error {
	if v.Workers = v.Pool.Workers; asJSON {
		return printJSONLine(w, v)
	}
	rows := [][]string{{"pool", fmt.Sprintf("%s, for %s at node %s: %s", cmp.Or(v.Name, "one with no name"), v.Subject, v.Node, v.State)}}
	if v.Backlog != nil {
		rows = append(rows, []string{"backlog", fmt.Sprint(*v.Backlog)})
	}
	printTable(w, "", append(rows, v.summary()...))
	if v.PoolReport != nil && len(v.Types) > 0 {
		fmt.Fprintln(w)
		printTable(w, "", typeTable(v.Types))
	}
	_, err := fmt.Fprintln(w)
	return err
}

func (v poolView) summary() (rows [][]string) {
	if v.Share != v.Subject {
		rows = append(rows, []string{"share", v.Share})
	}
	r := v.PoolReport
	if r == nil {
		return rows
	}
	rows = append(rows, []string{"workers", fmt.Sprintf("%d, %s: %d busy, %d down, %d restarts", r.Workers, r.Strategy, r.Busy, r.Down, r.Restarts)})
	if r.Problem != "" {
		rows = append(rows, []string{"problem", "a worker " + r.Problem})
	}
	jobs := fmt.Sprintf("%d done, %d retries", r.Done, r.Retries)
	if v.State != api.PoolEnded {
		jobs += fmt.Sprintf(", %d queued; the next would wait %s", r.Queued, printableMS(v.WaitMS))
	}
	rows = append(rows, []string{"jobs", jobs}, []string{"dropped", countsByReason(r.Dropped)})
	if r.Unsent > 0 {
		rows = append(rows, []string{"unsent", fmt.Sprintf("%d; the pool's stderr says why", r.Unsent)})
	}
	return append(rows,
		[]string{"utilisation", fmt.Sprintf("%.0f%% in the last minute, at %.1f jobs a second of %s each", 100*r.Utilisation, r.JobsPerSecond, printableMS(r.ServiceMS))},
		[]string{"workers needed", fmt.Sprintf("%d, for a mean wait of %s", r.WorkersNeeded, printableMS(r.TargetWaitMS))})
}

func typeTable(types []api.JobType) [][]string {
	rows := [][]string{{"TYPE", "DONE", "DROPPED", "WAIT MEAN", "P95", "MAX", "SERVICE MEAN", "P95", "MAX"}}
	for _, t := range types {
		row := []string{t.Type, fmt.Sprint(t.Done), fmt.Sprint(t.Dropped)}
		for _, times := range [...]api.Times{t.Wait, t.Service} {
			row = append(row, printableMS(times.Mean), printableMS(times.P95), printableMS(times.Max))
		}
		rows = append(rows, row)
	}
	return rows
}

// poolSummary is for `weir why`.
func poolSummary(reply api.WhyReply) [][]string {
	view := viewOf(reply)
	view.Share = view.Subject // it is among the requirements
	rows := append([][]string{{"pool", view.State}}, view.summary()...)
	for _, other := range reply.Pool.Others {
		rows = append(rows, []string{"shares with", fmt.Sprintf("%s at node %s: %s", other.Name, other.Node, other.State)})
	}
	return rows
}

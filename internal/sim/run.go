package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/sim/script"
)

// Plan says what Run does once the mesh has settled, in this order. It always makes a Survey, before the Script.
type Plan struct {
	Subscribers int
	Idle        time.Duration
	Script      script.Script
	// Done, if set, is told of each stage that is over.
	Done func(stage string)
}

// Summary is what Run found out about the mesh as a whole. What was not measured is nil.
type Summary struct {
	Nodes   int    `json:"nodes"`
	Links   int    `json:"links"`
	Parts   int    `json:"parts"`
	Seed    uint64 `json:"seed"`
	Horizon int    `json:"horizon"`
	Settling
	// Messages counts those on all links until the mesh was found to have settled.
	Messages uint64  `json:"link_messages"`
	Mean     Control `json:"mean"`
	Max      Control `json:"max"`
	Load     *Load   `json:"load,omitempty"`
	Idle     *Idle   `json:"idle,omitempty"`
	*Survey
	ScriptLongestPath *int `json:"script_longest_path_links,omitempty"`
}

// Report is all that Run found out. Nodes is from before the idle time, the survey and the script.
type Report struct {
	Summary Summary
	Nodes   []Node
	Outcome
}

// Run has a new mesh settle, and measures it. If it does not settle, the report has little but its nodes.
func (m *Mesh) Run(ctx context.Context, p Plan) (r Report, err error) {
	s := &r.Summary
	*s = Summary{Nodes: len(m.nodes), Links: len(m.cables), Parts: len(m.reach().parts), Seed: m.options.Seed, Horizon: m.options.Horizon}
	stage := func(name string, wanted bool, do func() error) {
		if err != nil || !wanted {
			return
		}
		if err = do(); err == nil && p.Done != nil {
			p.Done(name)
		}
	}
	stage("settling", true, func() (err error) {
		s.Settling, err = m.Settle(ctx)
		s.Messages = m.messages
		return err
	})
	stage("subscribers", s.Settled && p.Subscribers > 0, func() (err error) {
		s.Load = new(Load)
		*s.Load, err = m.Load(ctx, p.Subscribers)
		return err
	})
	r.Nodes = m.Nodes()
	s.Mean, s.Max = meanAndMax(r.Nodes)
	stage("idling", s.Settled && p.Idle > 0, func() (err error) {
		s.Idle = new(Idle)
		*s.Idle, err = m.Idle(ctx, p.Idle)
		return err
	})
	stage("measuring", s.Settled, func() (err error) {
		s.Survey = new(Survey)
		*s.Survey, err = m.Survey(ctx)
		return err
	})
	stage("the script", s.Settled && len(p.Script) > 0, func() (err error) {
		r.Outcome, err = m.Play(ctx, p.Script)
		s.ScriptLongestPath = &r.LongestPath
		return err
	})
	return r, err
}

// Err says that the mesh did not settle, if so.
func (s Settling) Err() error {
	if s.Settled {
		return nil
	}
	return fmt.Errorf("the mesh did not settle (still busy: %s); raise --timeout if its links are slow", strings.Join(s.Restless, ", "))
}

// Err lists what went wrong with the mesh.
func (r *Report) Err() error {
	s := &r.Summary
	faults := []error{s.Err()}
	if s.Survey != nil && !s.Whole() {
		faults = append(faults, fmt.Errorf("delivery is not whole: %s", s.Failures[0]))
	}
	if l := s.Load; l != nil && !l.Whole() {
		faults = append(faults, fmt.Errorf("delivery is not whole: %d of %d subscribers were ready, and got %d of %d events, %d of them twice",
			l.Ready, l.Subscribers, l.Received, l.Published, l.Doubled))
	}
	return errors.Join(append(faults, r.Outcome.Err())...)
}

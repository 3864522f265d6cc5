package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

const leakQuery = `name: leak
operators:
  level:        {type: source, subject: "plant.{tank}.level"}
  pressure:     {type: source, subject: "plant.{tank}.pressure"}
  low-level:    {type: filter, in: level, where: value < 20}
  low-pressure: {type: filter, in: pressure, where: value < 1.5}
  both:         {type: join, in: [low-level, low-pressure], within: 2s}
  close:        {type: trigger, in: both, command: close-valve, every: 30s}
  out:          {type: sink, in: close, subject: "plant.{tank}.valve", with: level}
qos: {priority: 9, delivery: exactly-once, validity: 10s}
`

const (
	// storyLeak is the share of its level and pressure that the tank loses with each reading.
	storyLeak = 0.15
	pollEvery = 100 * time.Millisecond
)

// submitLeakQuery comes before the gauges have sent anything.
func (s *show) submitLeakQuery(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	request := api.QuerySubmitRequest{Queries: []api.QueryText{{File: "leak.yaml", Text: leakQuery}}}
	if _, err := api.Call[api.QuerySubmitReply](ctx, s.Conn(control), api.SubjectQuerySubmit, request); err != nil {
		return err
	}
	q, err := s.showLeakQuery(ctx)
	s.queryText = q.Text
	return err
}

func (s *show) showLeakQuery(ctx context.Context) (api.Query, error) {
	return api.Call[api.Query](ctx, s.Conn(control), api.SubjectQueryShow, api.QueryRequest{Name: "leak"})
}

func (s *show) leak(ctx context.Context, _ time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	q, err := s.showLeakQuery(ctx)
	if refusal, _ := errors.AsType[*api.Error](err); err == nil && q.Text != s.queryText || refusal != nil && refusal.Code == api.CodeNotFound {
		s.heading("The query that would close the valve has been stopped or changed, so the story's leak is left out.")
		return nil
	}
	s.heading("A query that %s submitted before any gauge had sent has placed itself.", control)
	if err := s.reportPlacement(ctx); err != nil {
		return err
	}

	s.heading("Both links to %s go silent, and tank 1 springs a leak.", control)
	for _, via := range []string{gateway, mast} {
		s.Link(via, control).Stall()
		defer s.Link(via, control).Resume()
	}
	select {
	case took := <-s.Tank().Leak(storyLeak):
		s.row("valve", "closed %s after level and pressure were both low, with the control room cut off", formatDuration(took))
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the valve did not close: %w", context.Cause(ctx))
	}
}

// reportPlacement waits for the tank's instance of the query.
func (s *show) reportPlacement(ctx context.Context) error {
	for {
		q, err := s.showLeakQuery(ctx)
		if err != nil {
			return err
		}
		byNode, running := map[string][]string{}, len(q.Instances) > 0 && q.Instances[0].State == api.QueryRunning
		for _, id := range slices.Sorted(maps.Keys(q.Operators)) {
			o := q.Operators[id]
			byNode[o.Node], running = append(byNode[o.Node], id), running && o.State == api.QueryRunning
		}
		if running {
			for _, node := range slices.Sorted(maps.Keys(byNode)) {
				s.row(node, "runs %s", strings.Join(byNode[node], ", "))
			}
			return nil
		}
		if _, err := watch(ctx, time.Now(), time.Now().Add(pollEvery)); err != nil {
			return fmt.Errorf("the query is still %s: %w", q.State, err)
		}
	}
}

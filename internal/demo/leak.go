package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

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
	gaugeEvery = 100 * time.Millisecond
	// While it leaks, the tank loses this share of its level and pressure with each reading.
	leakShare = 0.15
)

// tank has a level gauge at one node and a pressure gauge at another.
type tank struct {
	leaking atomic.Bool
	// lowAt is when both readings were first below the query's limits.
	lowAt atomic.Pointer[time.Time]
}

// submitLeakQuery comes before the gauges have sent anything.
func (s *show) submitLeakQuery(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	request := api.QuerySubmitRequest{Queries: []api.QueryText{{File: "leak.yaml", Text: leakQuery}}}
	_, err := api.Call[api.QuerySubmitReply](ctx, s.Conn(control), api.SubjectQuerySubmit, request)
	return err
}

func (s *show) runGauges(ctx context.Context) {
	ticker := time.NewTicker(gaugeEvery)
	defer ticker.Stop()
	for level, pressure := 64.0, 4.2; ctx.Err() == nil; <-ticker.C {
		if s.tank.leaking.Load() {
			level, pressure = level*(1-leakShare), pressure*(1-leakShare)
		}
		if level < 20 && pressure < 1.5 { // the noise only adds
			s.tank.lowAt.CompareAndSwap(nil, new(time.Now()))
		}
		reading := func(value float64) []byte { return fmt.Appendf(nil, `{"value":%.2f}`, value*(1+rand.Float64()/200)) }
		if err := errors.Join(s.Conn(tanks).Publish("plant.tank1.level", reading(level)), s.Conn(pumps).Publish("plant.tank1.pressure", reading(pressure))); err != nil {
			s.fail(err)
		}
	}
}

func (s *show) leak(ctx context.Context, _ time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	s.heading("A query that %s submitted before any gauge had sent has placed itself.", control)
	if err := s.reportPlacement(ctx); err != nil {
		return err
	}
	commands := make(chan *nats.Msg, 1)
	valve, err := s.Conn(tanks).ChanSubscribe("plant.tank1.valve", commands)
	if err = errors.Join(err, s.Conn(tanks).Flush()); err != nil {
		return err
	}
	defer func() { _ = valve.Unsubscribe() }() // the connection may have closed

	s.heading("Both links to %s go silent, and tank 1 springs a leak.", control)
	for _, via := range []string{gateway, mast} {
		s.Link(via, control).Stall()
		defer s.Link(via, control).Resume()
	}
	s.tank.leaking.Store(true)
	defer s.tank.leaking.Store(false)
	select {
	case <-commands:
	case <-ctx.Done():
		return fmt.Errorf("the valve did not close: %w", context.Cause(ctx))
	}
	s.row("valve", "closed %s after level and pressure were both low, with the control room cut off", formatDuration(time.Since(*s.tank.lowAt.Load())))
	return nil
}

// reportPlacement waits for the tank's instance of the query.
func (s *show) reportPlacement(ctx context.Context) error {
	for {
		q, err := api.Call[api.Query](ctx, s.Conn(control), api.SubjectQueryShow, api.QueryRequest{Name: "leak"})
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
		if _, err := watch(ctx, time.Now(), time.Now().Add(gaugeEvery)); err != nil {
			return fmt.Errorf("the query is still %s: %w", q.State, err)
		}
	}
}

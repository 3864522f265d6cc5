package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
)

const (
	answerWait = 20 * time.Second
	pollEvery  = 20 * time.Millisecond
)

// Status asks a node for its status.
func (l *Lab) Status(ctx context.Context, name string) (api.Status, error) {
	if l.conns[name] == nil {
		return api.Status{}, fmt.Errorf("the lab has no node %q; it has %s", name, strings.Join(l.topology.Nodes, ", "))
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return api.Call[api.Status](ctx, l.conns[name], api.SubjectStatus, nil)
}

// PathTo returns the node's path to another, or nil if it knows none.
func PathTo(status api.Status, to string) []string {
	if i := slices.IndexFunc(status.Routes, func(r api.Route) bool { return r.To == to }); i >= 0 {
		return status.Routes[i].Path
	}
	return nil
}

// Await polls a node's status until check finds no fault in it. If ctx ends
// first, the error holds the last fault.
func (l *Lab) Await(ctx context.Context, name string, check func(api.Status) error) error {
	fault := errors.New("it has not answered")
	for {
		switch status, err := l.Status(ctx, name); {
		case err == nil:
			if fault = check(status); fault == nil {
				return nil
			}
		case ctx.Err() == nil:
			return fmt.Errorf("node %s: %w", name, err)
		}
		if !ctxtime.Sleep(ctx, pollEvery) {
			return fmt.Errorf("gave up on node %s (%w): %w", name, ctx.Err(), fault)
		}
	}
}

// AwaitReady returns once every link is up at both ends, and every node has a
// route to every node that the topology connects it to, or as many as its horizon holds.
func (l *Lab) AwaitReady(ctx context.Context) error {
	neighbours := map[string][]string{}
	for _, link := range l.topology.Links {
		neighbours[link.A] = append(neighbours[link.A], link.B)
		neighbours[link.B] = append(neighbours[link.B], link.A)
	}
	for _, name := range l.topology.Nodes {
		others := reachable(neighbours, name)
		if err := l.Await(ctx, name, func(s api.Status) error { return checkReady(s, neighbours[name], others) }); err != nil {
			return err
		}
	}
	return nil
}

func checkReady(s api.Status, neighbours, others []string) error {
	for _, peer := range neighbours {
		if !slices.ContainsFunc(s.Links, func(l api.Link) bool { return l.Peer == peer && l.Up }) {
			return errors.New(strings.Join(append([]string{"its link to " + peer + " is not up"}, s.Problems...), "; "))
		}
	}
	if want := len(neighbours) + s.Map.Horizon; len(others) > want {
		if s.Map.Near < want {
			return fmt.Errorf("it has %d nodes on its map, of %d", s.Map.Near, want)
		}
		return nil
	}
	for _, other := range others {
		if !slices.ContainsFunc(s.Routes, func(r api.Route) bool { return r.To == other && !r.Degraded }) {
			return fmt.Errorf("it has no route to %s", other)
		}
	}
	return nil
}

func reachable(neighbours map[string][]string, from string) []string {
	found, seen := []string{from}, map[string]bool{from: true}
	for i := 0; i < len(found); i++ {
		for _, next := range neighbours[found[i]] {
			if !seen[next] {
				seen[next] = true
				found = append(found, next)
			}
		}
	}
	return found[1:]
}

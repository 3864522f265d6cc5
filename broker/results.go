package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/qos"
)

// outlet is the core as the queries see it. Its methods run within a turn.
type outlet core

// result waits for the end of the turn, since the mesh is in the middle of a call.
type result struct {
	engine.Result
	done func(now time.Duration, err error)
}

func (o *outlet) Publish(r engine.Result, done func(time.Duration, error)) {
	o.results = append(o.results, result{r, done})
}

// checkSink refuses the subjects on which not even a node's own clients could reach the mesh.
func checkSink(name string) error {
	if staysLocal(name) || strings.HasPrefix(name, "$WEIR.") {
		return fmt.Errorf("%w: the subject %.200q is NATS's or the node's own; have the sink publish on another", access.ErrForbidden, name)
	}
	return nil
}

// publishResult does for a result what take and the NATS server do for a client's event.
func (c *core) publishResult(r result) {
	name, report := r.Subject, r.done // so that r stays off the heap
	done := func(err error) {
		if err != nil {
			c.warn("a query's result is refused", slog.String("subject", name), slog.Any("error", err))
		}
		if code := codeOf(err); err != nil && (code == api.CodeFull || code == api.CodeUnavailable || errors.Is(err, store.ErrBusy)) {
			err = fmt.Errorf("%w: %w", engine.ErrLater, err)
		}
		if report != nil {
			report(c.now, err)
		}
	}
	s := c.intake.lookUp([]byte(r.Subject))
	offer := mesh.Offered{Offer: s.topic.offer, Wall: c.wall()}
	e, found, err := c.newEvent(s, s.topic.mostPriority, &offer, &leaf.Op{Header: r.Header, Body: r.Body})
	err = cmp.Or(checkSink(r.Subject), err, c.limits.checkSize(len(e.Header)+len(e.Body), found))
	kept := offer.Delivery > qos.AtMostOnce
	if kept {
		err = cmp.Or(err, checkKeptSize(e))
	}
	switch {
	case err != nil:
		c.mesh.Refuse(e, reasonOf(err), err.Error())
		done(err)
	case kept:
		e.Evictable = s.topic.DropOldest
		c.mesh.Keep(e, &offer, recent.KeyOf(e.Subject+engine.ResultScope, found.Source, found.ID), func(stored api.Stored, err error) {
			if err == nil && !stored.Duplicate {
				c.serveHere(e)
			}
			done(err)
		})
	default:
		c.mesh.Publish(e, &offer)
		c.serveHere(e)
		done(nil)
	}
}

// serveHere gives an event that no client has published to this node's plain subscribers.
func (c *core) serveHere(e *event.Event) {
	if seats := c.seatsFor(e.Subject); len(seats) > 0 {
		if why := c.fanOut(e, seats); why != drop.None {
			c.unshared[why]++
		}
	}
}

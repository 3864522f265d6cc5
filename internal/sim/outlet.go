package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/qos"
)

// outlet is one run of a node as its queries see it. What that run has not done by its end is lost.
type outlet struct {
	node *node
	core *mesh.Node
}

func (n *node) startQueries() {
	var saved []engine.Record
	for _, key := range slices.Sorted(maps.Keys(n.records)) {
		saved = append(saved, engine.Record{Key: key, Value: slices.Clone(n.records[key])})
	}
	if err := n.core.StartQueries(n.enter(), engine.Config{Profile: engine.Profile{Labels: n.world.options.Labels[n.name]}}, outlet{n, n.core}, saved); err != nil {
		panic(err) // records in memory are not damaged
	}
}

func (o outlet) after(d time.Duration, do func()) {
	o.node.world.after(d, func() {
		if o.node.core == o.core {
			do()
		}
	})
}

func (o outlet) report(done func(time.Duration, error), err error) {
	if done != nil {
		done(o.node.enter(), err)
	}
}

func (o outlet) Save(records []engine.Record, done func(time.Duration, error)) {
	n := o.node
	if n.store == nil {
		o.after(0, func() { o.report(done, nil) })
		return
	}
	o.after(syncTime, func() {
		for _, r := range records {
			if r.Value == nil {
				delete(n.records, r.Key)
			} else {
				n.records[r.Key] = r.Value
			}
		}
		o.report(done, nil)
	})
}

func (o outlet) Publish(r engine.Result, done func(time.Duration, error)) {
	o.after(0, func() { o.publish(r, done) })
}

func (o outlet) publish(r engine.Result, done func(time.Duration, error)) {
	now, payload := o.node.enter(), slices.Concat(r.Header, r.Body)
	e := &event.Event{Subject: r.Subject, Header: payload[:len(r.Header):len(r.Header)], Body: payload[len(r.Header):]}
	offer := mesh.Offered{Offer: qos.Offer{Priority: qos.DefaultPriority}, Wall: o.node.world.wall()}
	found, err := attrs.Read(e.Header, e.Body, &offer.Offer)
	offer.Source, offer.Time = found.Source, found.Time
	e.Priority, e.MaxLatency, e.Validity, e.Supersede = offer.Priority, offer.MaxLatency, offer.Validity, offer.Supersede
	if e.Publisher = event.PublisherOf(found.Source); len(found.Time) == 0 {
		e.UnixNano = offer.Wall.UnixNano()
	}
	switch o.core.Take(now, e, len(found.ID) == 0); {
	case err != nil:
		o.core.Refuse(e, drop.Malformed, err.Error())
		o.report(done, err)
	case offer.Delivery > qos.AtMostOnce:
		o.core.Keep(e, &offer, recent.KeyOf(e.Subject+engine.ResultScope, found.Source, found.ID), func(_ api.Stored, err error) {
			if errors.Is(err, store.ErrBusy) || errors.Is(err, store.ErrFull) {
				err = fmt.Errorf("%w: %w", engine.ErrLater, err)
			}
			o.report(done, err)
		})
	default:
		o.core.Publish(e, &offer)
		o.report(done, nil)
	}
}

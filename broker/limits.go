package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/stream/engine"
)

// urgentPriority and above have a rate of their own.
const urgentPriority = 7

const (
	defaultAttributes     = 1024
	defaultAttributeBytes = 128 << 10
	defaultSubscriptions  = 250_000
	defaultConnections    = 1 << 16
	maxCount              = math.MaxInt32 // the server counts in 32 bits
	maxModuleBytes        = 1 << 40
	maxPerSecond          = 1 << 40
)

var (
	errOversized = errors.New("the event is too large")
	errRate      = errors.New("the publisher is over its rate")
	errTooMany   = errors.New("too many subscriptions")
)

func (l *Limits) fillForClients() {
	l.EventBytes = cmp.Or(l.EventBytes, api.MaxEventBytes)
	l.Attributes = cmp.Or(l.Attributes, defaultAttributes)
	l.AttributeBytes = cmp.Or(l.AttributeBytes, defaultAttributeBytes)
	l.Subscriptions = cmp.Or(l.Subscriptions, defaultSubscriptions)
	l.Connections = cmp.Or(l.Connections, defaultConnections)
	l.Operators, l.QueryBytes = cmp.Or(l.Operators, engine.DefaultCapacity), cmp.Or(l.QueryBytes, engine.DefaultBufferBytes)
}

func (l *Limits) checkForClients() error {
	return cmp.Or(
		checkLimit("event-size", int64(l.EventBytes)), checkLimit("attributes", int64(l.Attributes)),
		checkLimit("attribute-size", int64(l.AttributeBytes)), checkLimit("subscriptions", int64(l.Subscriptions)),
		checkLimit("connections", int64(l.Connections)), checkLimit("rate", l.EventsPerSecond), checkLimit("bandwidth", l.BytesPerSecond),
		checkLimit("operators", int64(l.Operators)), checkLimit("query-buffer", int64(l.QueryBytes)), checkLimit("modules", cmp.Or(l.ModuleBytes, 1)),
	)
}

func checkLimit(key string, value int64) error {
	least, most := int64(1), int64(maxCount)
	switch key {
	case "event-size", "attribute-size":
		most = api.MaxEventBytes
	case "query-buffer":
		least = minLinkQueueBytes
	case "modules":
		most = maxModuleBytes
	case "rate", "bandwidth":
		least, most = 0, maxPerSecond
	}
	if value < least || value > most {
		return fmt.Errorf("the limit %s is %d; give from %d to %d, or leave it out", key, value, least, most)
	}
	return nil
}

func (l *Limits) checkSize(bytes int, found attrs.Attrs) error {
	switch {
	case bytes > l.EventBytes:
		return fmt.Errorf("%w: it has %d bytes, and limits.event-size is %d; send it in parts", errOversized, bytes, l.EventBytes)
	case found.Count > l.Attributes:
		return fmt.Errorf("%w: it has %d attributes, and limits.attributes is %d; move some into its data", errOversized, found.Count, l.Attributes)
	case found.Bytes > l.AttributeBytes:
		return fmt.Errorf("%w: its attributes have %d bytes, and limits.attribute-size is %d; move some into its data", errOversized, found.Bytes, l.AttributeBytes)
	}
	return nil
}

// rateError is made once, so that refusing a flood costs little.
func (l *Limits) rateError() error {
	bounds := fmt.Sprintf("limits.rate is %d events a second", l.EventsPerSecond)
	if bytes := fmt.Sprintf("limits.bandwidth is %d bytes a second", l.BytesPerSecond); l.EventsPerSecond == 0 {
		bounds = bytes
	} else if l.BytesPerSecond > 0 {
		bounds += ", and " + bytes
	}
	return fmt.Errorf("%w: %s; publish more slowly, or raise the limit", errRate, bounds)
}

func (c *core) checkRate(r *room, priority, bytes int) error {
	rate := &r.ordinary
	if priority >= urgentPriority {
		rate = &r.urgent
	}
	if !rate.Admit(c.now, bytes) {
		return c.overRate
	}
	return nil
}

// checkRoomFor counts a user's subscriptions through the API, and the durable
// ones with no client that it could attach to, but for the one named.
func (c *core) checkRoomFor(r *room, name string) error {
	count := len(r.local.private)
	if count+c.durablesAtMost >= c.limits.Subscriptions {
		c.durablesAtMost = 0
		for _, d := range c.ownDurables() {
			if c.durablesAtMost++; d.State != api.DurableAttached && d.Name != name && r.mayReadAll(d.Subject) {
				count++
			}
		}
	}
	if count >= c.limits.Subscriptions {
		return fmt.Errorf("%w: limits.subscriptions is %d, durable ones included; use wildcards, remove some with `weir sub rm`, or raise the limit",
			errTooMany, c.limits.Subscriptions)
	}
	return nil
}

func (c *core) ownDurables() []api.Durable {
	return slices.DeleteFunc(c.mesh.Durables(c.now), func(d api.Durable) bool { return d.Node != c.name })
}

package mesh

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// passing is the event that a sends, as the relay has it.
func (l securedLine) passing(send func()) event.Copy {
	l.xb.silent = true
	send()
	l.run(20 * ms)
	c := l.xb.ends[0].conn.link.Recall(everything)[0]
	l.xb.silent = false
	l.x.dispatch(c.Event, c.Targets)
	l.run(time.Second)
	return c
}

func TestARelayCannotRepeatAGuaranteedConfidentialEventUnderAnotherSubscription(t *testing.T) {
	l := newSecuredLine(t)
	member, other := l.b.require("x", "confidential", "ops"), l.b.durable("log", "y")
	c := l.passing(func() { l.a.keep(secret("hush")) })
	route := *c.Targets[0].Route
	route.Subscriptions = []uint64{other.id}
	moved := c.Targets[0]
	moved.Route = &route
	for _, target := range []event.Target{moved, c.Targets[0]} {
		l.x.dispatch(c.Event, []event.Target{target})
		l.run(100 * ms)
	}
	if member.bodies() != "hush" || other.bodies() != "" {
		t.Errorf("its subscriber got %q, and the subscriber to another subject %q", member.bodies(), other.bodies())
	}
}

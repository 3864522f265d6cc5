package client_test

import (
	"strconv"
	"testing"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func TestEachEventGoesToOneSubscriptionOfAShare(t *testing.T) {
	const events = 100
	c, ctx := connect(t, testmesh.Start(t, "lone").URL()), testmesh.Context(t)
	ids := make(chan string, 2*events)
	for range 2 {
		sub := subscribe(t, c, "jobs", client.WithRequirement(qos.Requirement{Share: "renderers"}))
		go func() {
			for msg, err := sub.Next(ctx); err == nil; msg, err = sub.Next(ctx) {
				ids <- msg.Event.ID()
			}
		}()
	}
	for i := range events {
		must(t, c.Publish(ctx, "jobs", newEvent(strconv.Itoa(i))))
	}
	for seen := map[string]bool{}; len(seen) < events; {
		select {
		case id := <-ids:
			if seen[id] {
				t.Fatalf("event %s came twice", id)
			}
			seen[id] = true
		case <-ctx.Done():
			t.Fatalf("%d of %d events came", len(seen), events)
		}
	}
}

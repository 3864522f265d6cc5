package client_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestFlushReportsARefusalOnceAndToItsPublisher(t *testing.T) {
	node, ctx := testmesh.Start(t, "a"), testmesh.Context(t)
	refused, other := connect(t, node.URL()), connect(t, node.URL())
	must(t, other.Publish(ctx, "y", newEvent("1")))
	must(t, refused.Publish(ctx, "x", eventWith("2", "expirytime", "2001-01-01T00:00:00Z")))
	if err := refused.Flush(ctx); err == nil || !strings.Contains(err.Error(), "on x: its expirytime had passed") {
		t.Errorf("got %v, want the node's reason", err)
	}
	must(t, other.Flush(ctx))
	for _, c := range []*client.Client{refused, connect(t, node.URL())} {
		must(t, c.Publish(ctx, "x", newEvent("3")))
		must(t, c.Flush(ctx))
	}
}

func TestAForbiddenSubjectIsRefusedWithItsReason(t *testing.T) {
	const token = "a-token-for-this-test"
	node := testmesh.StartWith(t, broker.Config{Name: "a", Store: t.TempDir(), Users: []broker.User{{
		Name: "gauge", TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(token))), Publish: broker.Subjects{Allow: []string{"level"}},
	}}})
	c, ctx := connect(t, node.URL(), nats.Token(token)), testmesh.Context(t)
	for _, delivery := range []string{"at-most-once", "exactly-once"} {
		e := eventWith("1", "delivery", delivery)
		if err := c.Publish(ctx, "valve", e); !errors.Is(err, client.ErrInvalidEvent) || !strings.Contains(err.Error(), "gauge") {
			t.Errorf("%s: got %v, want a refusal that names the user", delivery, err)
		}
		must(t, c.Publish(ctx, "level", e))
		must(t, c.Flush(ctx))
	}
	must(t, c.Publish(ctx, "$SYS.anything", newEvent("2")))
	if err := c.Flush(ctx); !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("got %v, want the server's refusal", err)
	}
	must(t, c.Publish(ctx, "level", newEvent("3")))
	must(t, c.Flush(ctx))
}

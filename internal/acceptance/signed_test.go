package acceptance

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

// commands is a control room that sends signed commands to a field node.
type commands struct {
	t              *testing.T
	authority      authority
	control, field *site
	keyFile        string
	key            *signing.PrivateKey
	need           qos.Requirement
}

func startCommands(t *testing.T, delivery qos.Delivery) commands {
	t.Helper()
	t.Parallel()
	a, dir := newAuthority(t), t.TempDir()
	public, err := signing.CreateKey(dir, "ops")
	must(t, err)
	c := commands{t: t, authority: a, keyFile: filepath.Join(dir, "ops.key"), need: qos.Requirement{SignedBy: public.String(), Delivery: delivery}}
	c.key, err = signing.LoadPrivateKey(c.keyFile)
	must(t, err)
	c.control = startSite(t, broker.Config{Creds: a.issue("control")})
	c.field = startSite(t, broker.Config{Creds: a.issue("field"), Peers: dialling(c.control)})
	awaitRoutes(t, c.control, c.field)
	return c
}

func (c commands) subscribe() *subscriber { return c.field.subscribe("valve", "valve.*", c.need) }

// command is signed for an hour, unless key is nil.
func (c commands) command(source string, key *signing.PrivateKey, at time.Time) *nats.Msg {
	c.t.Helper()
	e := sensor{source: source, offer: offer{"delivery": c.need.Delivery.String(), "priority": "9"}}.event(source, []byte(`"close"`))
	msg, err := natsevent.Encode(c.t.Context(), "valve.1", e, nil)
	must(c.t, err)
	if key != nil {
		must(c.t, key.Sign(msg, at, time.Hour))
	}
	return msg
}

// inject publishes as any NATS client can.
func (c commands) inject(at *site, msg *nats.Msg) {
	c.t.Helper()
	nc := at.plainClient()
	must(c.t, nc.PublishMsg(msg))
	_, err := api.Call[api.FlushReply](testmesh.Context(c.t), nc, api.SubjectFlush, nil)
	must(c.t, err)
}

// expectOnlyGood sends a good command, which must be the next that sub gets.
func (c commands) expectOnlyGood(sub *subscriber, id string) {
	c.t.Helper()
	operator := c.control.sensor("/operator", "valve.1", offer{"delivery": c.need.Delivery.String(), "priority": "9"})
	must(c.t, operator.client.SignWith(c.keyFile))
	operator.publish(operator.event(id, []byte(`"close"`)))
	c.take(sub, id)
}

func (c commands) take(sub *subscriber, id string) {
	c.t.Helper()
	got := sub.next()
	if got.Event.ID() != id {
		c.t.Fatalf("got the event %s, want %s", got.Event.ID(), id)
	}
	must(c.t, got.Ack(testmesh.Context(c.t)))
}

// awaitRejection leaves the state open: a publisher is still delivering just after a good event.
func (s *subscriber) awaitRejection(source string, cause signing.Cause, says string) {
	s.t.Helper()
	for what, list := range map[string]func() []client.Verdict{"advice": s.advice, "why": s.why} {
		s.await(what, func() []client.Verdict {
			verdicts := list()
			for i := range verdicts {
				verdicts[i].State = qos.Rejected
			}
			return verdicts
		}, []verdict{{source: source, state: qos.Rejected, cause: string(cause), says: []string{says}}})
	}
}

func TestABadCommandIsRejectedWithItsReason(t *testing.T) {
	t.Parallel()
	for _, delivery := range []qos.Delivery{qos.AtMostOnce, qos.ExactlyOnce} {
		t.Run(delivery.String(), func(t *testing.T) {
			c := startCommands(t, delivery)
			sub := c.subscribe()
			stranger, err := signing.NewKey()
			must(t, err)
			for _, bad := range []struct {
				source string
				key    *signing.PrivateKey
				skew   time.Duration
				change func(*nats.Msg)
				cause  signing.Cause
				says   string
			}{
				{source: "/unsigned", cause: signing.Unsigned, says: "not signed"},
				{source: "/stranger", key: stranger, cause: signing.Signer, says: "another key"},
				{source: "/forged", change: func(m *nats.Msg) {
					natsevent.ReplaceAttribute(m, "time", time.Now().Format(time.RFC3339))
					natsevent.ReplaceAttribute(m, signing.Attribute, natsevent.Attribute(c.command("/other", c.key, time.Now()), signing.Attribute))
				}, cause: signing.Altered, says: "signed"},
				{source: "/data", key: c.key, change: func(m *nats.Msg) { m.Data = []byte(`"open"`) }, cause: signing.Altered, says: "its data"},
				{source: "/demoted", key: c.key, change: func(m *nats.Msg) { m.Header.Set("ce-priority", "0") }, cause: signing.Altered, says: "QoS"},
				{source: "/moved", key: c.key, change: func(m *nats.Msg) { m.Subject = "valve.2" }, cause: signing.Moved, says: `moved to "valve.2"`},
				{source: "/stale", key: c.key, skew: -2 * time.Hour, cause: signing.Expired, says: "expired at"},
				{source: "/early", key: c.key, skew: time.Hour, cause: signing.Future, says: "in the future"},
			} {
				msg := c.command(bad.source, bad.key, time.Now().Add(bad.skew))
				if bad.change != nil {
					bad.change(msg)
				}
				c.inject(c.control, msg)
				sub.awaitRejection(bad.source, bad.cause, bad.says)
			}
			c.expectOnlyGood(sub, "good")
		})
	}
}

// The forgery has the same source and id, and comes first.
func TestAForgeryOnAnotherNodeDoesNotSuppressTheRealCommand(t *testing.T) {
	c := startCommands(t, qos.ExactlyOnce)
	sub := c.subscribe()
	c.inject(c.field, c.command("/real", nil, time.Time{}))
	sub.awaitRejection("/real", signing.Unsigned, "not signed")
	c.inject(c.control, c.command("/real", c.key, time.Now()))
	c.take(sub, "/real")
}

func TestAReplayIsRejected(t *testing.T) {
	t.Parallel()
	for _, delivery := range []qos.Delivery{qos.AtMostOnce, qos.ExactlyOnce} {
		for _, between := range []string{"nothing", "a restart of the subscriber", "a restart of its node"} {
			t.Run(delivery.String()+", after "+between, func(t *testing.T) {
				c := startCommands(t, delivery)
				sub, msg := c.subscribe(), c.command("/recorded", c.key, time.Now())
				c.inject(c.control, msg)
				c.take(sub, "/recorded")
				if between != "nothing" {
					must(t, sub.Close())
					must(t, sub.client.Flush(testmesh.Context(t))) // the name is free once it returns
					if strings.HasSuffix(between, "node") {
						c.field.restart()
						awaitRoutes(t, c.control, c.field)
					}
					sub = c.subscribe()
				}
				// The first node would take a guaranteed event for a retry, and not pass it on.
				other := startSite(t, broker.Config{Creds: c.authority.issue("other"), Peers: dialling(c.control)})
				awaitRoutes(t, c.control, c.field, other)
				c.field.subscribe("barrier", "barrier", qos.Requirement{})
				c.inject(other, msg)
				sub.awaitRejection("/recorded", signing.Replayed, "replay")
				c.expectOnlyGood(sub, "good")
			})
		}
	}
}

package feed

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func TestAnEventPastALimitEndsEvenAPersistingFeed(t *testing.T) {
	node := testmesh.StartWith(t, broker.Config{Name: "a", Store: t.TempDir(), Limits: broker.Limits{EventBytes: 8 << 10}})
	for _, f := range []*Feed{newFeed(t), newGuaranteedFeed(t)} {
		f.Persist = true
		err := f.Publish(testmesh.Context(t), dial(t, node.URL()), Repeat("x", "e", make([]byte, 9<<10), 1))
		if err == nil || !strings.Contains(err.Error(), "too large") || errors.Is(err, natsevent.ErrInvalid) {
			t.Errorf("delivery %q: got %v, want the node's reason", f.Template.delivery(), err)
		}
	}
}

func TestARetryIsTheSameSignedMessage(t *testing.T) {
	key, err := signing.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	node := testmesh.StartWith(t, broker.Config{Name: "a", Store: t.TempDir()})
	watcher := dial(t, node.URL()).NATS
	sub, err := watcher.SubscribeSync("x")
	if err := errors.Join(err, watcher.Flush()); err != nil {
		t.Fatal(err)
	}
	link, f := testmesh.Proxy(t, node.URL(), netem.Shape{}), newGuaranteedFeed(t)
	f.Key = key
	conn := dial(t, link.Addr())
	session, err := conn.Session(testmesh.Context(t))
	if err != nil {
		t.Fatal(err)
	}
	k := newKeeper(f, conn, session)
	link.Abandon()
	msg, err := natsevent.Encode(t.Context(), "x", f.Template.event(Item{ID: "e"}), nil)
	if err := errors.Join(err, k.send(t.Context(), msg)); err != nil {
		t.Fatal(err)
	}
	first := natsevent.Attribute(msg, signing.Attribute)
	link.Reset()
	if err := k.finish(testmesh.Context(t)); err != nil {
		t.Fatal(err)
	}
	if got, err := sub.NextMsg(testmesh.Patience); err != nil || first == "" || natsevent.Attribute(got, signing.Attribute) != first {
		t.Errorf("got %v, %v; want the signature %q", got, err, first)
	}
}

func TestARetryDoesNotGoToANodeOutsideTheGroup(t *testing.T) {
	outsider := testmesh.Start(t, "outsider")
	for _, f := range []*Feed{newFeed(t), newGuaranteedFeed(t)} {
		member := testmesh.StartWith(t, broker.Config{Name: "member", Store: t.TempDir(), Groups: []string{"plant"}})
		link := testmesh.Proxy(t, member.URL(), netem.Shape{})
		conn := dial(t, link.Addr())
		link.SetTarget(testmesh.Address(outsider.URL()))
		f.Persist = true
		if err := f.Template.SetAttribute("confidentiality", "plant"); err != nil {
			t.Fatal(err)
		}
		err := f.Publish(testmesh.Context(t), conn, swallowOne(t, f, link))
		if err == nil || errors.Is(err, nodeconn.ErrLost) || !strings.Contains(err.Error(), "the node is in no group") {
			t.Errorf("delivery %q: got %v", f.Template.delivery(), err)
		}
	}
	if taken := testmesh.Status(t, outsider).Events.Taken; taken > 0 {
		t.Errorf("the outsider got %d events", taken)
	}
}

package mesh

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

// signedCommand returns an event on x, and the key that signed it.
func signedCommand(t *testing.T, now time.Time, lifetime time.Duration) (event.Event, string) {
	msg := &nats.Msg{Subject: "x", Data: []byte("close"), Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {"command"}, "ce-source": {"desk"}, "ce-id": {"1"},
	}}
	key, err := signing.NewKey()
	if err == nil {
		err = key.Sign(msg, now, lifetime)
	}
	if err != nil {
		t.Fatal(err)
	}
	e := kept("x", "close", 4)
	e.Header = signing.HeaderBlock(msg.Header)
	return e, key.Public().String()
}

func TestASignatureIsRememberedThoughAWriteFailed(t *testing.T) {
	w, a, b, _ := storedPair(t)
	other := w.addStored("other")
	w.join(other, b, ms)
	w.run(time.Second)
	command, key := signedCommand(t, a.Wall(), time.Hour)
	r := b.durable("valve", "x", "signed-by", key)
	w.run(2 * time.Second)
	b.disk.FailOnce(storetest.When(false), storetest.Append)
	a.store(command)
	r.await(1)
	w.run(5 * time.Second)
	other.store(command)
	if w.run(5 * time.Second); r.bodies() != "close" {
		t.Errorf("got %q", r.bodies())
	}
}

func TestAClientThatWasAwayIsToldOfASignatureThatExpiredInAnOutage(t *testing.T) {
	w, a, b, c := storedPair(t)
	command, key := signedCommand(t, a.Wall(), 20*time.Second)
	r := b.durable("valve", "x", "signed-by", key)
	r.leave()
	c.silent = true
	out := a.store(command)
	w.cut(c)
	w.mendCable(c)
	w.run(5 * time.Second)
	r.attach(b)
	if w.run(10 * time.Second); len(r.events) > 0 || !r.wasTold("rejected: 1 event rejected") || !r.wasTold("expired") {
		t.Errorf("the publisher got %+v; the subscriber was told %+v, and its node counts %v", out, r.advised, b.listed("valve").Lost)
	}
}

func TestAReplayIsRejectedByADurableSubscriptionThatIsMadeAgain(t *testing.T) {
	w, a, b, _ := storedPair(t)
	command, key := signedCommand(t, a.Wall(), time.Hour)
	first := b.durable("valve", "x", "signed-by", key)
	a.store(command)
	first.await(1)
	for _, name := range []string{"other", "valve"} {
		if name == "valve" {
			first.leave()
			if _, err := remove(b, api.RemoveRequest{Name: name}); err != nil {
				t.Fatal(err)
			}
			b = w.reboot(b, b.disk.Copy())
		}
		a = w.reboot(a, nil) // which has not seen its id
		w.run(time.Second)
		r := b.durable(name, "x", "signed-by", key)
		a.store(command)
		if w.run(time.Minute); len(r.events) > 0 || len(first.events) != 1 {
			t.Errorf("%s got the replay", name)
		}
		r.explains(t, "rejected ps replayed")
	}
}

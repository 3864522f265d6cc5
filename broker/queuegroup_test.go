package broker

import (
	"testing"
	"time"
)

// NATS hands what is for a queue group to the plain subscribers too.
func TestAPlainSubscriberBesideAQueueGroupGetsAGuaranteedEventOnce(t *testing.T) {
	b := newSite(t, "b")
	a := startSite(t, Config{Name: "a", Peers: []string{b.LinkAddr()}, Store: t.TempDir()}, time.Now)
	settle(a, b)
	plain, worker := b.subscribe("x"), b.join("x", "workers")
	for _, body := range []string{"1", "2", "3"} {
		a.publish("x", []byte(body), "ce-delivery", "exactly-once")
		expect(t, worker, body)
	}
	expect(t, plain, "1", "2", "3")
}

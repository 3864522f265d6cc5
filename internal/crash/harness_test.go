//go:build linux

package crash

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) { testproc.Main(m) }

var must = testproc.Must

// pair is two nodes that are not started yet. Publishers use a, which dials b.
func pair(t *testing.T) (a, b *testproc.Node, link *netem.Link) {
	t.Parallel()
	a, b = testproc.NewNode(t, "a"), testproc.NewNode(t, "b")
	return a, b, testproc.Join(a, b, netem.Shape{})
}

// attach takes up a durable subscription in its publishers' order, and makes it if need be.
func attach(t *testing.T, n *testproc.Node, name, subject string) *client.Subscription {
	t.Helper()
	sub, err := n.Client().Subscribe(testmesh.Context(t), subject,
		client.WithName(name), client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce, Order: qos.BySource}))
	must(t, err)
	return sub
}

// register makes a durable subscription, and leaves it with no client.
func register(t *testing.T, n *testproc.Node, name, subject string) {
	t.Helper()
	must(t, attach(t, n, name, subject).Close())
}

// series is one publisher's events. Their ids count from 0, and each one's data follows from its id.
type series struct {
	subject, source string
	size            int
	attributes      map[string]string
}

func (s series) data(id int) []byte {
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(s.source))), uint64(id)))
	data := make([]byte, 0, s.size+8)
	for len(data) < s.size {
		data = binary.LittleEndian.AppendUint64(data, random.Uint64())
	}
	return data[:s.size]
}

func (s series) message(id int) *nats.Msg {
	m := testproc.Guaranteed(s.subject, s.source, id, s.data(id))
	for name, value := range s.attributes {
		m.Header.Set("ce-"+name, value)
	}
	return m
}

// store publishes new events from first up to end, which must all be kept for somebody.
func (s series) store(t *testing.T, n *testproc.Node, first, end int) {
	t.Helper()
	got, err := testproc.Publish(n.NATS(), first, end, 64, s.message)
	if want := (testproc.Tally{Stored: end - first}); err != nil || got != want {
		t.Fatalf("publishing %s from %d: got %+v and error %v, want %+v", s.source, first, got, err, want)
	}
}

func (s series) check(m *client.Message, id int) error {
	if got, want := m.Event.Source()+" "+m.Event.ID(), s.source+" "+strconv.Itoa(id); got != want {
		return fmt.Errorf("got event %s, want %s", got, want)
	}
	if got, want := m.Event.Data(), s.data(id); !bytes.Equal(got, want) {
		return fmt.Errorf("event %s %d has the data %x, want %x", s.source, id, got, want)
	}
	return nil
}

// expect takes and acknowledges the next events, which must be those from first up to end.
func (s series) expect(t *testing.T, sub *client.Subscription, first, end int) {
	t.Helper()
	for id := first; id < end; id++ {
		must(t, s.check(next(t, sub, s.source+" "+strconv.Itoa(id)), id))
	}
}

func next(t *testing.T, sub *client.Subscription, what string) *client.Message {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testmesh.Patience)
	defer cancel()
	m, err := sub.Next(ctx)
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
	m.AckAsync()
	return m
}

// expectNoMore shows by a last event that nothing else is on its way to a subscription to x.
func expectNoMore(t *testing.T, from *testproc.Node, sub *client.Subscription) {
	t.Helper()
	last := series{subject: "x", source: "last", size: 1}
	last.store(t, from, 0, 1)
	last.expect(t, sub, 0, 1)
}

func awaitNoBacklog(t *testing.T, n *testproc.Node) {
	t.Helper()
	testmesh.Eventually(t, "an empty store at node "+n.Name, func() bool { return n.Status().Store.Backlog == 0 })
}

func expectNoDamage(t *testing.T, n *testproc.Node) {
	t.Helper()
	for line := range strings.Lines(n.Log()) {
		if strings.Contains(line, "damaged") {
			t.Errorf("node %s reports damage, though its files were not touched: %s", n.Name, line)
		}
	}
}

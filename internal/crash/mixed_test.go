//go:build linux

package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

// TestAMixedMeshWorksAndIsUpgradedWithoutLoss needs a revision from before the horizon:
//
//	WEIR_OLD_REVISION=67b90df go test ./internal/crash -run Mixed
func TestAMixedMeshWorksAndIsUpgradedWithoutLoss(t *testing.T) {
	revision := os.Getenv("WEIR_OLD_REVISION")
	if revision == "" {
		t.Skip("set WEIR_OLD_REVISION to the git revision of an earlier release")
	}
	old := testproc.Build(t, revision)
	for _, layout := range []string{"old-new-old", "new-old-new", "old-new-new-new", "ring-old-new-new-old-new"} {
		for _, withCreds := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/creds=%v", layout, withCreds), func(t *testing.T) {
				t.Parallel()
				m := startMixed(t, old, layout, withCreds)
				m.exchange("before", m.first, m.far)
				m.exchange("back", m.far, m.first)
				m.upgradeUnderTraffic()
				for _, n := range m.nodes {
					testmesh.Eventually(t, "the horizon to hold at node "+n.Name, func() bool {
						s := n.Status()
						return s.Map.Near == len(s.Links) && s.Overlay != nil && !s.Map.Whole
					})
				}
				m.exchange("after", m.far, m.first)
			})
		}
	}
}

// mixed is a line or a ring. first and far are no neighbours, and only they are in the group plant.
type mixed struct {
	t          *testing.T
	nodes      []*testproc.Node
	first, far *testproc.Node
}

const noHorizon = "horizon: 0\n"

func startMixed(t *testing.T, oldBinary, layout string, withCreds bool) mixed {
	layout, ring := strings.CutPrefix(layout, "ring-")
	releases, authority := strings.Split(layout, "-"), newAuthority(t)
	m, far := mixed{t: t}, min(len(releases)-1, 3)
	for i, release := range releases {
		n, group := testproc.NewNode(t, fmt.Sprint("n", i)), "telco"
		if i == 0 || i == far {
			group = "plant"
		}
		if n.Config = "group: " + group + "\n"; withCreds {
			n.Config = credentials(t, authority, n.Name, group)
		}
		if release == "old" {
			n.Binary = oldBinary
		} else {
			n.Config += noHorizon
		}
		m.nodes = append(m.nodes, n)
	}
	for i, n := range m.nodes {
		if ring || i+1 < len(m.nodes) {
			testproc.Join(n, m.nodes[(i+1)%len(m.nodes)], netem.Shape{Delay: 3 * time.Millisecond})
		}
	}
	m.first, m.far = m.nodes[0], m.nodes[far]
	testproc.Start(m.nodes...) // while there is an old node, each has the whole map
	return m
}

// exchange tries each kind of traffic one way, on subjects that start with a name.
func (m mixed) exchange(name string, from, to *testproc.Node) {
	t, ctx := m.t, testmesh.Context(m.t)
	listener, talker := to.NATS(), from.NATS()
	plain, err := listener.SubscribeSync(name + ".plain")
	must(t, err)
	_, err = listener.Subscribe(name+".echo", func(m *nats.Msg) { _ = m.Respond(m.Data) }) // the asker sees a failure
	must(t, errors.Join(err, listener.Flush()))
	// Once this is known everywhere, so are those above.
	durable := attach(t, to, name, name+".kept")
	secrets, err := to.Client().Subscribe(ctx, name+".secret", client.WithRequirement(qos.Requirement{Confidential: "plant"}))
	must(t, err)

	must(t, talker.Publish(name+".plain", []byte("1")))
	_, err = plain.NextMsgWithContext(ctx)
	must(t, err)
	_, err = talker.RequestWithContext(ctx, name+".echo", []byte("2"))
	must(t, err)

	kept := series{subject: name + ".kept", source: "kept", size: 100}
	kept.store(t, from, 0, 50)
	kept.expect(t, durable, 0, 50)

	sealed := series{subject: name + ".secret", source: "sealed", size: 100, attributes: map[string]string{"confidentiality": "plant", "delivery": "at-most-once"}}
	must(t, talker.PublishMsg(sealed.message(0)))
	sealed.expect(t, secrets, 0, 1)

	for _, n := range m.nodes {
		why := n.Command("why", name)
		if why.Exits(0); !strings.Contains(why.Stdout.String(), from.Name+" > ") {
			t.Errorf("`weir why` at node %s gives no path from %s:\n%s", n.Name, from.Name, &why.Stdout)
		}
	}
	_, err = api.Call[api.RemoveReply](ctx, talker, api.SubjectSubRemove, api.RemoveRequest{Name: name})
	must(t, err)
}

func (m mixed) upgradeUnderTraffic() {
	t := m.t
	p := &retrier{series: series{source: "meter", size: 200}, burst: 10, drains: true}
	r, sub := newReader([]*retrier{p}), attach(t, m.far, "log", "plant.>")
	ctx, cancel := context.WithCancel(t.Context())
	var publishing, reading sync.WaitGroup
	defer func() { cancel(); publishing.Wait(); reading.Wait() }()
	enough := make(chan struct{})
	publishing.Go(func() {
		if err := p.publish(ctx, m.first, rand.New(rand.NewPCG(1, 1)), enough); ctx.Err() == nil && err != nil {
			t.Error(err)
		}
	})
	reading.Go(func() {
		if err := r.read(ctx, sub); ctx.Err() == nil && err != nil {
			t.Error(err)
		}
	})
	awaitTraffic := func() {
		before := m.far.Status().Events.Delivered
		testmesh.Eventually(t, "events to flow", func() bool { return m.far.Status().Events.Delivered > before+100 })
	}
	for _, n := range slices.Backward(m.nodes) {
		if n.Binary != "" {
			awaitTraffic()
			n.Stop()
			n.Binary, n.Config = "", n.Config+noHorizon
			n.Start()
		}
	}
	awaitTraffic()
	close(enough)
	publishing.Wait()
	series{subject: "plant.last", source: "last", size: 1}.store(t, m.first, 0, 1)
	reading.Go(func() { r.watch(t, cancel) })
	if reading.Wait(); r.next[p.source] != p.acknowledged {
		t.Fatalf("%d events came, want %d", r.next[p.source], p.acknowledged)
	}
	t.Logf("%d events came once each, in order", p.acknowledged)
}

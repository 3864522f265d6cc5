//go:build linux

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// storm is a cluster with two attached nodes and a field node, under steady traffic both ways.
type storm struct {
	*natsCluster
	a, b         *attached
	centre, site *nats.Conn
	stream       jetstream.Stream
	// up and down get what crosses, and beside and home what stays on its side, where a loop would show.
	up, down, beside, home *tally
}

func TestFaultsDoubleNothingAndLoseNothingAcknowledged(t *testing.T) {
	t.Parallel()
	s := &storm{natsCluster: startCluster(t)}
	const keys = `lease: 1500ms, capture: "kept.>"`
	s.a, s.b = s.attach("a", keys), s.attach("b", keys)
	field := testproc.NewNode(t, "field")
	testproc.Join(field, s.a.Node, netem.Shape{})
	testproc.Join(field, s.b.Node, netem.Shape{})
	testproc.Join(s.b.Node, s.a.Node, netem.Shape{})
	testproc.Start(field, s.b.Node, s.a.Node)
	s.centre, s.site = s.connect(0), field.NATS()
	s.stream = persist(t, "a stream", func(ctx context.Context) (jetstream.Stream, error) {
		return jetStream(t, s.centre).CreateStream(ctx, jetstream.StreamConfig{
			Name: "KEPT", Subjects: []string{"$WEIR.CAPTURE.kept.>"}, Replicas: 3, Duplicates: time.Hour,
			SubjectTransform: &jetstream.SubjectTransformConfig{Source: "$WEIR.CAPTURE.>", Destination: ">"},
		})
	})
	s.up, s.down = listen(t, s.centre, "up", ""), listen(t, s.site, "down", "")
	s.beside, s.home = listen(t, s.centre, "down", ""), listen(t, s.site, "up", "")
	testmesh.Eventually(t, "the capture to be known", func() bool { return len(field.Status().Durable) > 0 })
	s.flows()

	ctx, stop := context.WithCancel(t.Context())
	var publishers sync.WaitGroup
	defer publishers.Wait()
	defer stop()
	var fromSite, fromCentre []string
	publishers.Go(func() { fromSite = publish(ctx, s.site, "up", "site") })
	publishers.Go(func() { fromCentre = publish(ctx, s.centre, "down", "centre") })
	s.harmHolders()
	s.harmServers()
	s.flows()
	stop()
	publishers.Wait()

	if len(fromSite) == 0 || len(fromCentre) == 0 {
		t.Fatalf("%d and %d events were acknowledged, want some of each", len(fromSite), len(fromCentre))
	}
	s.awaitStored(slices.Concat(fromSite, fromCentre))
	s.up.wantNoneTwice(t, "to the cluster")
	s.down.wantNoneTwice(t, "from the cluster")
	s.beside.wantNoneTwice(t, "within the cluster")
	s.home.wantNoneTwice(t, "within the site")
}

// publish sends plain and guaranteed events until ctx ends, and returns the bodies of those that were acknowledged.
func publish(ctx context.Context, nc *nats.Conn, subject, source string) (acknowledged []string) {
	for i := 0; ctx.Err() == nil; i++ {
		body := fmt.Sprint(source, " ", i)
		_ = nc.Publish(subject, []byte(body)) // it may be lost
		// Those from the site are bare, so their ids are their node's.
		kept := &nats.Msg{Subject: "kept." + source, Data: []byte(body), Header: nats.Header{"ce-delivery": {"at-least-once"}}}
		if source != "site" {
			kept = testproc.Guaranteed(kept.Subject, source, i, kept.Data)
		}
		if answer, err := nc.RequestMsg(kept, 200*time.Millisecond); err == nil && strings.HasPrefix(string(answer.Data), `{"ok":true`) {
			acknowledged = append(acknowledged, body)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return acknowledged
}

// flows waits until messages cross both ways.
func (s *storm) flows() {
	s.t.Helper()
	reach(s.t, s.site, nats.Msg{Subject: "up"}, s.up)
	reach(s.t, s.centre, nats.Msg{Subject: "down"}, s.down)
}

func (s *storm) awaitStored(want []string) {
	stored, next := &tally{seen: map[string]int{}}, uint64(1)
	defer func() {
		s.t.Logf("the stream has %d events, and %d that were acknowledged are missing", next-1, len(want))
	}()
	persist(s.t, "the acknowledged events in the stream", func(ctx context.Context) (bool, error) {
		for {
			msg, err := s.stream.GetMsg(ctx, next)
			if err != nil {
				want = slices.DeleteFunc(want, func(body string) bool { return stored.count(body) > 0 })
				if len(want) == 0 {
					return true, nil
				}
				return false, err
			}
			if !strings.HasPrefix(msg.Subject, "kept.") {
				s.t.Fatalf("the stream has the subject %s", msg.Subject)
			}
			stored.add(&nats.Msg{Subject: msg.Subject, Data: msg.Data})
			next++
		}
	})
	stored.wantNoneTwice(s.t, "in the stream")
}

// takeOver harms the holder, waits for the standby to carry the traffic, and mends the harm.
func (s *storm) takeOver(what string, harm, mend func(*attached)) {
	holder, standby := active(s.t, s.a, s.b)
	s.flows()
	began := time.Now()
	harm(holder)
	standby.await(s.t, api.ClusterActive, standby.Name)
	s.flows()
	s.t.Logf("%s: messages crossed again after %v", what, time.Since(began).Round(time.Millisecond))
	mend(holder)
}

func (s *storm) harmHolders() {
	s.takeOver("SIGKILL", func(n *attached) { n.Kill() }, func(n *attached) { n.Start() })
	s.takeOver("SIGSTOP", func(n *attached) { n.Freeze() }, func(n *attached) { n.Thaw() })
	s.takeOver("cut off", func(n *attached) {
		for _, door := range n.doors {
			door.Stall()
		}
	}, func(n *attached) {
		for _, door := range n.doors {
			door.Resume() // what it wrote in its term arrives now
		}
	})
	s.takeOver("SIGTERM", func(n *attached) { n.Stop() }, func(n *attached) { n.Start() })
}

func (s *storm) harmServers() {
	t := s.t
	lose := func(is func(*member) bool) *member {
		m := s.members[slices.IndexFunc(s.members, is)]
		m.kill()
		s.flows()
		return m
	}
	var server string
	testmesh.Eventually(t, "the holder's server", func() bool {
		holder, _ := active(t, s.a, s.b)
		server = holder.Status().Cluster.Server
		return server != ""
	})
	s.start(lose(func(m *member) bool {
		return slices.ContainsFunc(m.leafDoors, func(door *netem.Link) bool { return door.Addr() == server })
	}))

	leader := persist(t, "the lease on three servers", func(ctx context.Context) (string, error) {
		bucket, err := jetStream(t, s.centre).Stream(ctx, "KV_weir")
		if err != nil {
			return "", err
		}
		group := bucket.CachedInfo().Cluster
		if group.Leader == "" || len(group.Replicas) != 2 || !group.Replicas[0].Current || !group.Replicas[1].Current {
			return "", jetstream.ErrNoStreamResponse
		}
		return group.Leader, nil
	})
	lose(func(m *member) bool { return m.name == leader })
	// The term that was running may end, so only a renewal shows that the election is over.
	kv := s.bucket()
	revision := func() uint64 {
		return persist(t, "the lease", func(ctx context.Context) (jetstream.KeyValueEntry, error) { return kv.Get(ctx, "lease") }).Revision()
	}
	before := revision()
	testmesh.Eventually(t, "a renewal", func() bool { return revision() > before+1 })
}

package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/leaf"
)

const (
	// nodePatience is generous because nothing but a starved processor delays the node's own server.
	nodePatience = 30 * time.Second
	// ackGrace lets durable subscribers acknowledge what they hold, before a graceful end.
	ackGrace = 250 * time.Millisecond
	// leaveFor bounds that end.
	leaveFor = 1500 * time.Millisecond
)

var errLapsed = errors.New("the lease ran out before it could be renewed")

// bridge drives a border with its two connections, while the fence is open.
type bridge struct {
	cluster, node side
	fence         *fence
	// end takes the first reason to stop.
	end context.CancelCauseFunc

	// mu is the attachment's, and guards border.
	mu     *sync.Mutex
	border *border
}

type side struct {
	name     string
	conn     net.Conn
	reader   *leaf.Reader
	patience time.Duration
	// out is the border's buffer. writing orders the writes of it, and guards spare.
	out     *[]byte
	writing sync.Mutex
	spare   []byte
}

// runBridge closes the uplink. It returns nil after a graceful end, which the end of ctx begins.
func (s *session) runBridge(ctx, term context.Context, up *uplink, f *fence, share string) error {
	defer up.Close()
	local, rights, err := s.node.Leaf()
	if err != nil {
		return err
	}
	defer local.Close()
	life, end := context.WithCancelCause(term)
	b := &bridge{fence: f, end: end, mu: &s.mu, border: newBorder(up.terms, rights, share, &s.traffic)}
	b.cluster = side{name: "the leaf port at " + up.address, conn: up, reader: up.reader, patience: s.Lease, out: &b.border.toCluster}
	b.node = side{name: "the node's own server", conn: local, reader: leaf.NewReader(local, api.MaxEventBytes+headerSlack), patience: nodePatience, out: &b.border.toNode}
	context.AfterFunc(life, func() { _, _ = up.Close(), local.Close() }) // that ends whatever waits for them

	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer end(nil)
	pumps.Go(func() { end(b.pump(&b.cluster, b.border.fromCluster)) })
	pumps.Go(func() { end(b.pump(&b.node, func(_ time.Time, op *leaf.Op) { b.border.fromNode(op) })) })

	s.heard.Store(new(time.Now()))
	for holder := (api.Holder{Node: s.node.Name, Term: rand.Text(), New: true}); ; holder.New = false {
		b.turn(func() {
			b.border.publish(leaf.Message{Subject: api.SubjectHolder, Body: toJSON(holder)})
			b.border.publish(leaf.Message{Subject: s.echo})
			b.border.tendSubscriptions(time.Now())
		})
		select {
		case <-life.Done():
			return context.Cause(life)
		case <-ctx.Done():
			b.leave(life)
			return nil
		case <-time.After(s.beat()):
		}
		// A server that is silent, or cut off from the others, leaves the connection open.
		if time.Since(*s.heard.Load()) > s.Lease && f.open() {
			return fmt.Errorf("nothing that goes to %s reaches the cluster; check that server and its routes", b.cluster.name)
		}
	}
}

// pump looks at the fence after each read. What was read by then was sent before any later holder subscribed.
func (b *bridge) pump(from *side, handle func(time.Time, *leaf.Op)) error {
	var (
		op   leaf.Op
		said string
	)
	for {
		err := from.reader.Read(&op)
		if !b.fence.open() {
			return errLapsed
		}
		b.turn(func() {
			for now := time.Now(); err == nil; err = from.reader.Read(&op) {
				if handle(now, &op); op.Kind == leaf.Err {
					said = fmt.Sprintf(", which said %.200s", op.Text)
				}
				if !from.reader.Ready() {
					break
				}
			}
		})
		if err != nil {
			return fmt.Errorf("lost %s%s: %w", from.name, said, err)
		}
	}
}

// turn gives act the border, and then writes what act has added. So a side that is slow holds up only what is for it.
func (b *bridge) turn(act func()) {
	b.mu.Lock()
	forCluster, forNode := len(*b.cluster.out), len(*b.node.out)
	act()
	toCluster, toNode := len(*b.cluster.out) > forCluster, len(*b.node.out) > forNode
	b.mu.Unlock()
	if toCluster {
		b.flush(&b.cluster)
	}
	if toNode {
		b.flush(&b.node)
	}
}

func (b *bridge) flush(to *side) {
	to.writing.Lock()
	defer to.writing.Unlock()
	b.mu.Lock()
	*to.out, to.spare = to.spare[:0], *to.out
	b.mu.Unlock()
	if len(to.spare) == 0 {
		return
	}
	if err := send(to.conn, to.spare, to.patience); err != nil {
		b.end(fmt.Errorf("lost %s: %w", to.name, err))
	}
}

func (b *bridge) leave(life context.Context) {
	defer time.AfterFunc(leaveFor, func() { b.end(nil) }).Stop()
	var some, done bool
	if b.turn(func() { some = b.border.detachDurables() }); some {
		ctxtime.Sleep(life, ackGrace)
	}
	for b.turn(b.border.leave); !done && ctxtime.Sleep(life, 2*time.Millisecond); {
		b.turn(func() { done = b.border.leaving == gone })
	}
}

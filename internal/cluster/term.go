package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	// releaseFor bounds the release of the lease, which otherwise runs out.
	releaseFor = 500 * time.Millisecond
	// A bridge that has lasted for less than steadyAfter is not tried again, and another node gets its chance.
	steadyAfter = time.Second
)

// claim replaces a lease that is free, and returns when its term is over.
func (s *session) claim(ctx context.Context, free sighting) error {
	if err := s.findShare(ctx); err != nil {
		return err
	}
	up, err := s.dialLeaf(ctx)
	if err != nil {
		return err
	}
	defer up.Close()
	writing, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	var f fence
	f.extend(time.Now().Add(s.Lease))
	own, won, err := s.lease.replace(writing, free.revision, record{Node: s.node.Name, Run: s.watch.run, LeaseMS: s.Lease.Milliseconds(), Share: s.share})
	if !won {
		return err
	}
	s.setProblem("", nil)
	s.update(func(c *api.Cluster) { c.State, c.Holder, c.Terms = api.ClusterActive, s.node.Name, c.Terms+1 })
	s.node.Changed(true, "")

	err = s.hold(ctx, up, &f, &own)

	s.update(func(c *api.Cluster) { c.State, c.Holder, c.Server = api.ClusterStandby, "", "" })
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseFor)
	defer cancel()
	_ = s.lease.rewrite(releasing, &own, record{Share: s.share}) // if that fails, it runs out
	if err == nil {
		s.node.Changed(false, "")
		return nil
	}
	s.node.Changed(false, err.Error())
	if errors.Is(err, errTaken) {
		return nil
	}
	return err
}

// findShare looks among the node's own subscriptions if the cluster has lost the lease's key, or never had it.
func (s *session) findShare(ctx context.Context) error {
	if s.share != "" {
		return nil
	}
	conn, err := s.node.Dial()
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	list, err := nodeconn.Call[api.DurableList](ctx, conn, api.SubjectSubList, nil)
	if err != nil {
		return err
	}
	for _, d := range list.Subscriptions {
		if share, ok := api.ClusterOf(d.Require["share"], d.Name); ok && d.Node == s.node.Name {
			s.share = share
		}
	}
	s.share = cmp.Or(s.share, api.ClusterPrefix+strings.ToLower(rand.Text()[:12]))
	return nil
}

// hold does the holder's work. It returns nil if ctx has ended it, and nothing crosses any more by then.
func (s *session) hold(ctx context.Context, up *uplink, f *fence, own *sighting) error {
	// The lease is renewed until the work has stopped.
	term, end := context.WithCancelCause(context.WithoutCancel(ctx))
	var renewing, capturing sync.WaitGroup
	defer renewing.Wait()
	defer end(nil)
	defer capturing.Wait()
	work, stop := context.WithCancel(term)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	share := own.Share
	renewing.Go(func() { end(s.renew(term, f, own)) })
	for _, pattern := range s.Capture {
		capturing.Go(func() { s.capture(work, pattern, share) })
	}
	for {
		s.update(func(c *api.Cluster) { c.Server = up.address })
		began := time.Now()
		err := s.runBridge(ctx, term, up, f, share)
		if err == nil || term.Err() != nil || !f.open() || time.Since(began) < steadyAfter {
			return err
		}
		s.node.Log.Warn("changing to another of the cluster's servers", "error", err)
		if up, err = s.dialLeaf(work); err != nil {
			return cmp.Or(context.Cause(term), err)
		}
	}
}

// renew returns why the lease has ended.
func (s *session) renew(term context.Context, f *fence, own *sighting) error {
	var failure error
	for ctxtime.Sleep(term, s.beat()) && f.open() {
		sent := time.Now()
		writing, cancel := context.WithTimeout(term, min(s.patience(), f.until.Load().Sub(sent)))
		failure = s.lease.rewrite(writing, own, own.record)
		cancel()
		if errors.Is(failure, errTaken) {
			return failure
		}
		if failure == nil {
			f.extend(sent.Add(s.Lease))
		}
	}
	if failure != nil {
		return fmt.Errorf("%w: %w", errLapsed, failure)
	}
	return errLapsed
}

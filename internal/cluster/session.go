package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/leaf"
)

const (
	// pollEvery is how often a standby reads the lease.
	pollEvery = 200 * time.Millisecond
	// leastLoginTime allows for TLS and a hashed password.
	leastLoginTime = 2 * time.Second
)

// session is the time from a login at the cluster's client port to the first failure.
type session struct {
	*Attachment
	nc    *nats.Conn
	js    jetstream.JetStream
	lease lease
	// What goes to echo by the leaf port comes back by the client port, and last did at heard.
	echo  string
	heard atomic.Pointer[time.Time]
}

// serve returns why its session has ended.
func (a *Attachment) serve(ctx context.Context) (err error) {
	s := &session{Attachment: a}
	if err := s.connect(ctx); err != nil {
		return err
	}
	defer s.nc.Close()
	if s.lease, err = openLease(ctx, s.js, s.patience()); err != nil {
		return err
	}
	// A standby that could not take over should say so now.
	up, err := s.dialLeaf(ctx)
	if err != nil {
		return err
	}
	_ = up.Close() // nothing is lost with it
	for err == nil && ctx.Err() == nil {
		if err = s.contend(ctx); err == nil {
			ctxtime.Sleep(ctx, pollEvery)
		}
	}
	return err
}

func (s *session) loginTime() time.Duration { return max(s.patience(), leastLoginTime) }

// dialer lets the node stop without waiting for a host that is silent.
type dialer func(network, address string) (net.Conn, error)

func (d dialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

func (s *session) connect(ctx context.Context) (err error) {
	servers := strings.Join(s.Servers, ",")
	dial := dialer(func(network, address string) (net.Conn, error) {
		return (&net.Dialer{Timeout: s.loginTime()}).DialContext(ctx, network, address)
	})
	s.nc, err = nats.Connect(servers, slices.Concat(s.login.options, []nats.Option{
		nats.Name("weir-" + s.node.Name), nats.Timeout(s.loginTime()), nats.SetCustomDialer(dial), nats.SkipHostLookup(),
		nats.MaxReconnects(-1), nats.ReconnectWait(s.beat()), nats.ReconnectBufSize(-1),
		nats.PingInterval(s.Lease / 6), nats.FlusherTimeout(s.patience()), nats.ReconnectOnFlusherError(),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // the default writes to stderr
	})...)
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("the server at %s refused the login; check the cluster's user and password, token, creds or nkey", servers)
	case err != nil:
		return fmt.Errorf("cannot connect to %s (%w); check that these are the servers' client ports, and any ca, cert and key", servers, err)
	}
	s.echo = s.nc.NewInbox()
	s.heard.Store(new(time.Time))
	if _, err = s.nc.Subscribe(s.echo, func(*nats.Msg) { s.heard.Store(new(time.Now())) }); err == nil {
		s.js, err = jetstream.New(s.nc, jetstream.WithPublishAsyncTimeout(captureTimeout))
	}
	if err != nil {
		s.nc.Close()
	}
	return err
}

// contend holds the lease for as long as it can, if that is free.
func (s *session) contend(ctx context.Context) error {
	reading, cancel := context.WithTimeout(ctx, s.patience())
	defer cancel()
	seen, err := s.lease.read(reading)
	if err != nil {
		return err
	}
	if seen.Share != "" {
		s.share = seen.Share
	}
	if s.watch.see(time.Now(), seen) {
		return s.claim(ctx, seen)
	}
	s.setProblem("", nil)
	s.update(func(c *api.Cluster) { c.State, c.Holder = api.ClusterStandby, seen.Node })
	return nil
}

// dialLeaf tries each leaf port, and last the one that it had last. Its error is that of the first in the list.
func (s *session) dialLeaf(ctx context.Context) (up *uplink, first error) {
	failed := len(s.Leaf)
	for range s.Leaf {
		i := s.nextLeaf % len(s.Leaf)
		s.nextLeaf = i + 1
		up, err := s.tryLeaf(ctx, s.Leaf[i])
		if err == nil {
			return up, nil
		}
		if i < failed {
			failed, first = i, err
		}
	}
	return nil, first
}

// tryLeaf makes sure that the port leads to the clients who share the lease's account.
func (s *session) tryLeaf(ctx context.Context, address string) (*uplink, error) {
	ctx, cancel := context.WithTimeout(ctx, s.loginTime())
	defer cancel()
	up, err := dialUplink(ctx, address, s.node.Name, s.login)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	for pause := time.Millisecond; s.heard.Load().Before(began); pause = min(2*pause, pollEvery) {
		if send(up, leaf.AppendMsg(nil, leaf.Message{Subject: s.echo}), s.patience()) != nil || !ctxtime.Sleep(ctx, pause) {
			_ = up.Close() // it has carried nothing
			return nil, fmt.Errorf("what goes to the leaf port at %s does not reach the client port; check that both are of one cluster, and that the login has one account on both and may use _INBOX.>", address)
		}
	}
	return up, nil
}

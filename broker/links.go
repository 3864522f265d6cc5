package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/mesh"
)

const (
	// maxConnections bounds the connections that others have opened, linked or not.
	maxConnections = 1024
	// maxGreeting keeps one host without credentials from taking them all.
	maxGreeting = 32
	// dialTimeout leaves a radio link time for a lost SYN or two.
	dialTimeout = 15 * time.Second
	// The wait before dialling again doubles from minRedial to maxRedial. A
	// connection that lasted steadyAfter starts it afresh.
	minRedial   = 20 * time.Millisecond
	maxRedial   = 2 * time.Second
	steadyAfter = time.Second
)

// links opens and accepts the connections to other nodes.
type links struct {
	core     *core
	listener net.Listener // nil if there is none
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	greeting map[string]int
	// dialling holds what ends the link to each peer's address.
	dialling map[string]context.CancelFunc
}

func listenForLinks(c *core, address string) (*links, error) {
	l := &links{core: c, greeting: map[string]int{}, dialling: map[string]context.CancelFunc{}}
	if address != "" {
		// The links' own probes stand in for TCP's keep-alive.
		config := net.ListenConfig{KeepAlive: -1}
		var err error
		if l.listener, err = config.Listen(context.Background(), "tcp", address); err != nil {
			return nil, cannotListen("link-listen", address, err)
		}
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l, nil
}

func (l *links) Serve(peers []string) {
	if l.listener != nil {
		l.running.Go(l.accept)
	}
	l.SetPeers(peers)
}

// SetPeers dials the addresses that are new, and leaves those that are gone.
func (l *links) SetPeers(peers []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for address, leave := range l.dialling {
		if !slices.Contains(peers, address) {
			leave()
			delete(l.dialling, address)
		}
	}
	for _, address := range peers {
		if l.dialling[address] == nil {
			ctx, leave := context.WithCancel(l.ctx)
			l.dialling[address] = leave
			l.running.Go(func() {
				l.dial(ctx, address)
				l.part(address)
			})
		}
	}
}

// part closes the connections that were dialled to an address, once they have sent what waits or have had the time to.
func (l *links) part(address string) {
	c, deadline := l.core, time.Now().Add(drainFor)
	c.enter()
	defer c.leave()
	var conns []*mesh.Conn
	for conn, k := range c.connections {
		if k.dialled && k.address == address && l.ctx.Err() == nil {
			conns = append(conns, conn)
		}
	}
	c.await(deadline, func() bool { return l.ctx.Err() != nil || !slices.ContainsFunc(conns, (*mesh.Conn).Busy) })
	for _, conn := range conns {
		c.mesh.Part(c.now, conn)
	}
}

// Close waits for the connections to say their goodbyes.
func (l *links) Close() (err error) {
	l.cancel()
	if l.listener != nil {
		err = l.listener.Close()
	}
	l.running.Wait()
	return err
}

func (l *links) accept() {
	room := make(chan struct{}, maxConnections)
	for {
		socket, err := l.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			select {
			case room <- struct{}{}:
				l.running.Go(func() {
					defer func() { <-room }()
					l.serve(socket)
				})
				continue
			default:
				err = errors.Join(fmt.Errorf("the link port has %d connections already", maxConnections), socket.Close())
			}
		}
		l.refused(l.listener.Addr().String(), err)
		ctxtime.Sleep(l.ctx, minRedial)
	}
}

// greet counts a host's connections that have yet to show credentials, and reports whether they are within the limit.
func (l *links) greet(host string, change int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.greeting[host] += change; l.greeting[host] == 0 {
		delete(l.greeting, host)
	}
	return l.greeting[host] <= maxGreeting
}

func (l *links) serve(socket net.Conn) {
	address := socket.RemoteAddr().String()
	host, _, _ := net.SplitHostPort(address)
	var (
		k   *connection
		err error
	)
	if l.greet(host, 1) || l.core.creds == nil {
		k, err = l.core.connect(l.ctx, socket.(*net.TCPConn), address, false)
	} else {
		err = errors.Join(fmt.Errorf("its host has %d connections in their TLS handshake already", maxGreeting), socket.Close())
	}
	if l.greet(host, -1); err == nil {
		if err = k.run(); k.linked {
			return
		}
	}
	if !benign(err) && l.ctx.Err() == nil {
		l.refused(address, err)
	}
}

func (l *links) refused(address string, err error) {
	l.core.enter()
	defer l.core.leave()
	l.core.warn("link refused", slog.String("address", address), slog.Any("error", err))
}

// benign reports whether a connection ended for a reason that needs no remedy.
func benign(err error) bool {
	return errors.Is(err, mesh.ErrRedundant) || errors.Is(err, mesh.ErrLeaving) || errors.Is(err, errNothingSaid)
}

// dial keeps a link to the node at an address. It holds back while that node
// is linked some other way, and dials beside a connection that has gone silent.
func (l *links) dial(ctx context.Context, address string) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	defer l.report(ctx, address, nil)
	var name string
	for backoff := minRedial; ctx.Err() == nil; backoff = min(2*backoff, maxRedial) {
		socket, err := dialer.DialContext(ctx, "tcp", address)
		var k *connection
		if err == nil {
			k, err = l.core.connect(ctx, socket.(*net.TCPConn), address, true)
		} else {
			err = fmt.Errorf("%w; is a node running there with --link-listen?", err)
		}
		if err == nil {
			began := time.Now()
			ended := make(chan error, 1)
			l.running.Go(func() { ended <- k.run() })
			var linked bool
			if name, linked, err = l.watch(ctx, k, ended); linked {
				// A link that fails at once, again and again, is still worth a quick retry.
				backoff = min(backoff, 5*minRedial)
				if time.Since(began) > steadyAfter {
					backoff = minRedial
				}
				err = nil
			}
		}
		l.report(ctx, address, err)
		ctxtime.Sleep(ctx, backoff/2+rand.N(backoff/2))
		for ctx.Err() == nil && !l.wants(name) {
			if !errors.Is(err, mesh.ErrNameTaken) {
				l.report(ctx, address, nil)
			}
			ctxtime.Sleep(ctx, 4*mesh.TickEvery)
		}
	}
}

// watch returns when a connection has ended, should be replaced, or is no longer wanted.
func (l *links) watch(ctx context.Context, k *connection, ended <-chan error) (name string, linked bool, err error) {
	ticker := time.NewTicker(4 * mesh.TickEvery)
	defer ticker.Stop()
	for over := false; !over; {
		select {
		case err = <-ended:
			over = true
		case <-ctx.Done():
			over = true
		case <-ticker.C:
		}
		c := l.core
		c.enter()
		if name, linked = k.conn.Peer(), k.linked; linked {
			over = over || c.mesh.Wants(c.now, name)
		}
		c.leave()
	}
	return name, linked, err
}

func (l *links) wants(name string) bool {
	l.core.enter()
	defer l.core.leave()
	return l.core.mesh.Wants(l.core.now, name)
}

// report shows in the status why an address gives no link, and logs each new reason.
func (l *links) report(ctx context.Context, address string, err error) {
	c := l.core
	c.enter()
	defer c.leave()
	if err == nil || benign(err) && !errors.Is(err, errNothingSaid) || ctx.Err() != nil {
		delete(c.problems, address)
		return
	}
	if problem := err.Error(); c.problems[address] != problem {
		c.problems[address] = problem
		level := slog.LevelWarn
		if errors.Is(err, mesh.ErrNameTaken) {
			level = slog.LevelError
		}
		c.log.Log(ctx, level, "no link to peer; still trying", "address", address, "error", err)
	}
}

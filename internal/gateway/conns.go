package gateway

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/nodeconn"
)

// conns holds one connection for each user that has come, so the node's users bound them.
type conns struct {
	dial   func(user string) (*nodeconn.Conn, error)
	mu     sync.Mutex
	byUser map[string]*userConn
}

type userConn struct {
	*nodeconn.Conn
	replies replies
	// term is that of the logins that it serves, and closes it.
	term context.Context
}

func (p *conns) of(term context.Context, user string) (*userConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if term.Err() != nil {
		return nil, errLoggedOut
	}
	if conn := p.byUser[user]; conn != nil && conn.term == term && !conn.NATS.IsClosed() {
		return conn, nil
	}
	conn, err := p.dial(user)
	if err != nil {
		return nil, fmt.Errorf("the node takes no connection from its gateway, which counts against limits.connections: %w", err)
	}
	p.byUser[user] = &userConn{conn, replies{awaited: map[string]chan *nats.Msg{}}, term}
	context.AfterFunc(term, conn.NATS.Close)
	return p.byUser[user], nil
}

func (p *conns) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.byUser {
		conn.NATS.Close()
	}
}

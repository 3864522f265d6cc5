package mqtt

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"
)

// clientKey keeps each user's client ids apart, so that none can take over another's session.
type clientKey struct{ user, id string }

// session is what the node holds for one client id.
type session struct {
	clientKey
	server     *Server
	persistent bool
	nonce      []byte
	// conn is nil while the client is away, as it has been since leftAt.
	conn    *Conn
	leftAt  time.Duration
	filters map[string]*filter
	flights flights
	// lastSuffix is that of the latest name that a subscription was given.
	lastSuffix int
}

func (s *Server) newSession(key clientKey, persistent bool) *session {
	ses := &session{clientKey: key, server: s, persistent: persistent, leftAt: s.host.Now(), filters: map[string]*filter{}}
	for range 2 {
		ses.nonce = binary.LittleEndian.AppendUint64(ses.nonce, s.config.Rand.Uint64())
	}
	s.sessions[key] = ses
	return ses
}

// resume gives the session a client, and sends again what that has not acknowledged.
func (ses *session) resume(c *Conn) error {
	ses.conn = c
	processed := c.resumeFlights()
	for _, text := range slices.Sorted(maps.Keys(ses.filters)) {
		for _, p := range ses.filters[text].parts {
			if err := p.open(processed); err != nil {
				return fmt.Errorf("its subscription to %.200q cannot be taken up: %w", text, err)
			}
			if p.qos > 0 {
				processed = nil
			}
		}
	}
	return nil
}

// suspend follows the end of its connection.
func (ses *session) suspend() {
	for _, f := range ses.filters {
		for _, p := range f.parts {
			p.close()
		}
	}
	if ses.conn, ses.leftAt = nil, ses.server.host.Now(); !ses.persistent {
		ses.end(nil)
	}
}

// lapsed is true of a session that has had no client for too long. One with
// durable subscriptions lasts as long as they do, since their time runs on across restarts.
func (ses *session) lapsed() bool {
	s, durable := ses.server, false
	if ses.conn != nil {
		return false
	}
	for _, f := range ses.filters {
		if f.qos == 0 {
			continue
		}
		if durable = true; slices.ContainsFunc(f.parts, func(p *part) bool { return s.mesh.HasName(p.name) }) {
			return false
		}
	}
	return durable || s.host.Now()-ses.leftAt >= s.config.Expiry
}

// end takes a session that has no client. Saved may be nil.
func (ses *session) end(saved func(error)) {
	for _, f := range ses.filters {
		f.remove()
	}
	delete(ses.server.sessions, ses.clientKey)
	ses.save(saved)
}

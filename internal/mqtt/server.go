// Package mqtt serves MQTT clients from the mesh. It acknowledges a publish only
// once the event is on disk, and a subscription at QoS 1 or 2 is a durable one.
//
// It is a core: it does no I/O and starts no goroutine. Its driver calls it in
// the same turns as the mesh, and calls Flush before each turn ends.
package mqtt

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/retained"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/qos"
)

const (
	// TickEvery is how often Tick should be called.
	TickEvery  = 250 * time.Millisecond
	sweepEvery = 5 * time.Second
)

// Host is the node as the server sees it. Its methods do not call the Server.
type Host interface {
	// Now is the time of this turn, and Wall the time of day.
	Now() time.Duration
	Wall() time.Time
	// User is nil if the node has none of that name.
	User(name string) User
	// Share gives an event to the node's plain NATS subscribers.
	Share(*event.Event)
	// Save asks for Changes to be written now.
	Save()
	Warn(message string, attributes ...slog.Attr)
}

// User is a login and its rights. On a node with no users there is one, with no name.
type User interface {
	Name() string
	CheckPublish(subject string) error
	CheckSubscribe(pattern string) error
	MayRead(subject string) bool
	// Take makes a publication an event of the mesh, even one that it refuses.
	Take(Publication) (Taken, error)
}

// Publication is what a client has published.
type Publication struct {
	Subject string
	Payload []byte
	// Least is the guarantee that its QoS stands for.
	Least qos.Delivery
	// Will is set if the node publishes it for a client that is gone, so that it counts against no rate.
	Will bool
}

// Taken is an event that has yet to be published or refused.
type Taken struct {
	*event.Event
	Offer mesh.Offered
	// Key is zero unless it has an id of its own.
	Key recent.Key
	// Why goes with an error.
	Why drop.Reason
}

// Config is fixed for the life of a Server.
type Config struct {
	Mesh *mesh.Node
	// Store is nil if the node has none.
	Store *store.Store
	Rand  *rand.Rand
	// MaxSessions bounds the node's, and MaxSubscriptions each user's.
	MaxSessions, MaxSubscriptions int
	// Expiry is how long a persistent session may have no client.
	Expiry time.Duration
}

// Server is one node's sessions, wills and retained messages.
type Server struct {
	config Config
	host   Host
	mesh   *mesh.Node

	sessions map[clientKey]*session
	// hangUpAt holds the connections that have stalled.
	hangUpAt map[*Conn]time.Duration
	// parts holds the subscriptions that have a client, by their ids in the mesh.
	parts map[uint64]*part
	// names holds those of all subscriptions, and partsOf counts them by user.
	names   map[string]struct{}
	partsOf map[string]int
	// orphans are the wills of clients that were connected when the node crashed.
	orphans  map[clientKey][]*will
	retained *retained.Table
	records  records

	// deferred and landed wait for Flush, since the mesh may be in the middle of a call.
	deferred []func()
	landed   []landing

	refusals           []api.MQTTRefusal
	dropped            drop.Counts
	startedAt, sweepAt time.Duration
	stopped            bool
}

// New takes up the records of the last run. It returns the keys of those that it cannot read.
func New(config Config, host Host, saved []Record) (s *Server, unreadable []string, err error) {
	s = &Server{
		config: config, host: host, mesh: config.Mesh, startedAt: host.Now(),
		sessions: map[clientKey]*session{}, parts: map[uint64]*part{}, names: map[string]struct{}{}, partsOf: map[string]int{},
		hangUpAt: map[*Conn]time.Duration{}, orphans: map[clientKey][]*will{}, records: records{changed: map[string]source{}},
	}
	s.retained = retained.New(retained.Config{
		Epoch: config.Rand.Uint64(), Limit: retained.DefaultLimit, Send: s.mesh.Confide,
		Changed: func(subject string) { s.saveRetained(subject, nil) }, Shed: s.shedCopy,
	})
	unreadable = s.restore(saved)
	for _, name := range s.mesh.DeviceDurables() {
		if _, owned := s.names[name]; !owned { // its session was not persistent
			s.mesh.Discard(host.Now(), name)
		}
	}
	return s, unreadable, s.mesh.Retain(host.Now(), func(node string, groups []string, talk []byte) {
		s.retained.Hear(host.Now(), node, groups, talk)
	})
}

func (s *Server) later(call func()) { s.deferred = append(s.deferred, call) }

// Flush does what was put off during this turn.
func (s *Server) Flush() {
	for len(s.deferred)+len(s.landed) > 0 {
		s.acknowledge()
		calls := s.deferred
		s.deferred = nil
		for _, call := range calls {
			call()
		}
	}
}

// Tick does what is due.
func (s *Server) Tick() {
	now := s.host.Now()
	s.retained.Reach(now, s.mesh.Retainers(now))
	s.retained.Tick(now)
	for c, at := range s.hangUpAt {
		if now >= at {
			c.End(nil)
		}
	}
	if now >= s.startedAt+orphansWait && !s.stopped {
		for key := range s.orphans {
			s.publishOrphans(key)
		}
	}
	if now >= s.sweepAt {
		s.sweepAt = now + sweepEvery
		for _, ses := range s.sessions {
			if ses.lapsed() {
				ses.end(nil)
			}
		}
	}
}

// Stop ends every connection, and takes no more.
func (s *Server) Stop() {
	s.stopped = true
	for _, ses := range s.sessions {
		if ses.conn != nil {
			ses.conn.End(nil)
		}
	}
}

// LogOut ends the connections of some users. Their persistent sessions stay.
func (s *Server) LogOut(users []string, why error) {
	for _, ses := range s.sessions {
		if ses.conn != nil && slices.Contains(users, ses.user) {
			ses.conn.End(why)
		}
	}
}

// maxRefusals bounds those that Status lists.
const maxRefusals = 16

// Refused notes what a client cannot be told. Its id may be its address instead.
func (s *Server) Refused(what, user, client string, why error) {
	client = clip(client, maxClientIDBytes)
	attributes := []slog.Attr{slog.String("client", client), slog.Any("error", why)}
	if user != "" {
		attributes = append(attributes, slog.String("user", user))
	}
	s.host.Warn(what, attributes...)
	s.refusals = slices.DeleteFunc(s.refusals, func(r api.MQTTRefusal) bool { return r.User == user && r.Client == client })
	s.refusals = append(s.refusals[max(len(s.refusals)+1-maxRefusals, 0):], api.MQTTRefusal{Time: s.host.Wall().UTC(), Client: client, User: user, Reason: why.Error()})
}

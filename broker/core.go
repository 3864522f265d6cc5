package broker

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/gateway/adapter"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/telemetry"
)

// core drives the mesh protocol with the clock, the tap and the links. Each of
// those has its goroutines, and they take turns: between enter and leave one of
// them has the mesh and every field below mu, and does no I/O.
type core struct {
	id        string
	labels    map[string]string
	log       *slog.Logger
	server    *embedded
	telemetry *telemetry.Telemetry
	creds     *credentials // nil if the node has none
	storage   *storage     // nil if the node has no store
	saves     *saves
	adapters  *adapter.Set
	devices   *devices // nil if MQTT is off
	modules   *modules
	started   time.Time
	wall      func() time.Time

	stop    chan struct{}
	running sync.WaitGroup
	// writing orders the writes to the taps. It is taken before mu.
	writing sync.Mutex
	alarm   *time.Timer

	mu sync.Mutex
	clients
	// now is the time of this turn, since started.
	now         time.Duration
	mesh        *mesh.Node
	alarmAt     time.Duration
	name        string
	intake      intake
	events      event.Pool
	connections map[*mesh.Conn]*connection
	// woken holds the connections' writers that are due a signal.
	woken   []chan struct{}
	notices []mesh.Notice
	results []result
	// parsing counts the submissions that are being read.
	parsing int
	// problems says, for each peer address, why there is no link.
	problems map[string]string
	// reporters add to the status, within a turn.
	reporters []func(*api.Status)
	draining  bool
	term      *term // nil unless the node holds a cluster's lease
	// keeping counts the guaranteed events whose publishers have yet to be answered.
	keeping  int
	header   []byte // scratch
	warnings throttle
}

func newCore(n *Node, started time.Time, wall func() time.Time, sampler telemetry.Sampler, kept *storage, config mesh.Config) *core {
	c := &core{
		id: n.identity.ID, name: n.Name(), labels: n.config.Labels, log: n.log, server: n.server, telemetry: n.telemetry,
		adapters: n.adapters, creds: n.creds, storage: kept, started: started, wall: wall, stop: make(chan struct{}), alarm: time.NewTimer(0),
		intake:      newIntake(n.config.Topics, sampler, config.Rand),
		connections: map[*mesh.Conn]*connection{}, problems: map[string]string{},
	}
	if c.creds != nil {
		config.Creds = c.creds.Holder
	}
	c.clients = newClients(n.config, n.server.accounts, c.intake.caps, n.log)
	if kept != nil {
		config.Store = kept.store
	}
	c.now = time.Since(started)
	config.Events = &c.events
	c.mesh = mesh.New(c.now, config, (*driver)(c))
	c.durablesAtMost = len(c.ownDurables())
	return c
}

// Start returns once the taps see every publish.
func (c *core) Start() error {
	c.running.Go(c.tick)
	c.running.Go(c.runSaves)
	if c.devices != nil {
		c.running.Go(c.tickDevices)
		c.running.Go(c.runMQTTSaves)
	}
	if c.creds != nil {
		c.running.Go(c.watchCreds)
	}
	if c.storage != nil {
		c.running.Go(c.runStore)
	}
	if err := errors.Join(c.modules.repository.Start(), c.startTapsOf(c.rooms)); err != nil {
		_ = c.Close() // the first error is the one to tell
		return err
	}
	return nil
}

func (c *core) tick() {
	defer c.alarm.Stop()
	for {
		select {
		case <-c.alarm.C:
			c.enter()
			c.alarmAt = event.Never
			c.mesh.Tick(c.now)
			c.leave()
		case <-c.stop:
			return
		}
	}
}

func (c *core) enter() {
	c.mu.Lock()
	c.now = time.Since(c.started)
}

// leave ends a turn, and then does the I/O that the turn asked for.
func (c *core) leave() {
	for c.flushDevices(); len(c.notices)+len(c.results) > 0; c.flushDevices() {
		notices, results := c.notices, c.results
		c.notices, c.results = nil, nil
		for _, notice := range notices {
			c.publishNotice(notice)
		}
		for _, r := range results {
			c.publishResult(r)
		}
	}
	if due := c.mesh.Due(); due < c.alarmAt {
		c.alarmAt = due
		c.alarm.Reset(due - time.Since(c.started))
	}
	var few [4]chan struct{}
	woken := append(few[:0], c.woken...)
	if s := c.storage; s != nil && s.idle && s.store.Urgent() {
		s.idle, woken = false, append(woken, s.wake)
	}
	c.woken = c.woken[:0]
	flush := len(c.unwritten) > 0
	c.mu.Unlock()

	for _, wake := range woken {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
	if flush {
		c.flushTaps()
	}
}

// Status may be called at any time, after Close too.
func (c *core) Status() api.Status {
	c.enter()
	defer c.leave()
	return c.status(nil)
}

// status has a nil asker if it is for the node itself.
func (c *core) status(asker *room) api.Status {
	s := c.mesh.Status(c.now)
	s.ID, s.Labels, s.SlowClients = c.id, c.labels, int64(c.server.NumSlowConsumersClients())
	s.Events.Capped, s.Problems = c.capped, slices.Concat(s.Problems, c.saves.problems(), c.modules.repository.Problems())
	for why, count := range c.unshared.ByName() {
		s.Dropped[why] += count
	}
	c.devices.addTo(&s, asker)
	for _, address := range slices.Sorted(maps.Keys(c.problems)) {
		s.Problems = append(s.Problems, "peer "+address+": "+c.problems[address])
	}
	for _, report := range c.reporters {
		report(&s)
	}
	return s
}

func (c *core) addReporter(report func(*api.Status)) {
	c.enter()
	defer c.leave()
	c.reporters = append(c.reporters, report)
}

// Healthy reports whether the node takes events.
func (c *core) Healthy() bool {
	c.enter()
	defer c.leave()
	return !c.draining && !slices.ContainsFunc(c.rooms, func(r *room) bool { return r.tap.conn == nil })
}

// Drain takes what clients have sent so far and nothing more, waits for the
// links to empty, and says goodbye on them.
func (c *core) Drain(limit time.Duration) {
	deadline := time.Now().Add(limit)
	_ = c.syncTaps() // with no tap there is nothing to take
	c.enter()
	c.draining = true
	stored := false
	c.mesh.WhenStored(func(error) { stored = true })
	c.await(deadline, func() bool { return stored })
	c.mesh.Retire(c.now)
	c.await(deadline, c.mesh.Settled)
	if lost := c.mesh.Leave(c.now); lost > 0 {
		c.log.Warn("stopping with events unsent", "events", lost)
	}
	c.leave()
}

// await gives up its turn until something holds.
func (c *core) await(deadline time.Time, holds func() bool) {
	for !holds() && time.Now().Before(deadline) {
		c.leave()
		time.Sleep(5 * time.Millisecond)
		c.enter()
	}
}

// Close hands the server what is left for its clients, and stops.
func (c *core) Close() error {
	c.modules.Close()
	_ = c.syncTaps() // with no tap there is nothing to hand over
	c.enter()
	c.finishStore()
	close(c.stop)
	var conns []net.Conn
	for _, r := range c.rooms {
		if r.tap.conn != nil {
			conns = append(conns, r.tap.conn)
		}
	}
	c.leave()
	for _, conn := range conns {
		_ = conn.Close() // its reader may have closed it
	}
	c.running.Wait()
	return nil
}

// throttle keeps a fault that repeats from filling the log.
type throttle struct {
	next    time.Duration
	skipped int
}

// warn needs a turn.
func (c *core) warn(message string, attributes ...slog.Attr) {
	c.warnings.warn(c.log, c.now, message, attributes...)
}

// warn logs ten warnings at once, and then one a second.
func (t *throttle) warn(log *slog.Logger, now time.Duration, message string, attributes ...slog.Attr) {
	const burst = 10
	if t.next = max(t.next, now); t.next >= now+burst*time.Second {
		t.skipped++
		return
	}
	t.next += time.Second
	if t.skipped > 0 {
		attributes = append(attributes, slog.Int("warnings_skipped", t.skipped))
		t.skipped = 0
	}
	log.LogAttrs(context.Background(), slog.LevelWarn, message, attributes...)
}

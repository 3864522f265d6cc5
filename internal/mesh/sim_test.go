package mesh

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/testenv"
)

// horizon is that of every node that a test does not give its own. Unless the flag is set,
// all tests run twice: with the default, and with nothing on the map but neighbours.
var horizon = flag.Int("horizon", -1, "run the tests only with this horizon")

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	if flag.Parse(); *horizon >= 0 {
		os.Exit(m.Run())
	}
	*horizon = DefaultHorizon
	code := m.Run()
	if code == 0 && flag.Lookup("test.fuzz").Value.String() == "" {
		fmt.Println("again with a horizon of 0")
		*horizon = 0
		code = m.Run()
	}
	os.Exit(code)
}

const ms = time.Millisecond

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world runs nodes on a virtual clock, in steps of a millisecond.
type world struct {
	t      failer
	rand   *rand.Rand
	now    time.Duration
	sites  []*site
	cables []*cable
}

// site is a node and its driver. Its clock is ahead of the world's by an offset of its own.
type site struct {
	*Node
	world   *world
	offset  time.Duration
	got     []delivery
	notices []Notice
	storage
}

type delivery struct {
	*event.Event
	// to is the private subscription, or 0.
	to      uint64
	at      time.Duration
	receipt string
}

func (*site) Wake(*Conn)        {}
func (*site) Ended(*Conn)       {}
func (*site) Span(Stay)         {}
func (s *site) Notify(n Notice) { s.notices = append(s.notices, n) }

func (s *site) Deliver(e *event.Event, _ []string) drop.Reason { return s.DeliverTo(e, 0) }

func (s *site) DeliverTo(e *event.Event, id uint64) drop.Reason {
	s.got = append(s.got, delivery{Event: e, to: id, at: s.world.now})
	return drop.None
}

func (s *site) HandOver(e *event.Event, id uint64, receipt string) drop.Reason {
	s.got = append(s.got, delivery{e, id, s.world.now, receipt})
	return drop.None
}

func (*site) Removed(uint64, error) {}

func (s *site) Wall() time.Time { return epoch.Add(s.world.now) }

func (s *site) clock() time.Duration { return s.world.now + s.offset }

// cable is a connection between two sites.
type cable struct {
	ends          [2]*cableEnd
	delay, jitter time.Duration
	// bitsPerSecond is 0 for no limit.
	bitsPerSecond float64
	silent        bool
	// capture holds all that has crossed while it was tapped.
	tapped  bool
	capture []byte
}

type cableEnd struct {
	site   *site
	conn   *Conn
	freeAt time.Duration
	// out is what this end has sent, with times of arrival.
	out   []packet
	bytes int
	over  bool
}

type packet struct {
	message []byte
	at      time.Duration
}

func newWorld(t failer, seed uint64) *world {
	return &world{t: t, rand: rand.New(rand.NewPCG(seed, 0))}
}

func (w *world) add(name string, options ...func(*site, *Config)) *site {
	s := &site{world: w, offset: time.Duration(w.rand.Int64N(int64(time.Hour)))}
	config := Config{
		Name: name, Generation: w.rand.Uint64N(1000), Rand: rand.New(rand.NewPCG(w.rand.Uint64(), 0)),
		Horizon: *horizon, QueueBytes: 16 << 20, DurableExpiry: 24 * time.Hour, Log: slog.New(slog.DiscardHandler),
	}
	for _, option := range options {
		option(s, &config)
	}
	s.Node = New(s.clock(), config, s)
	w.sites = append(w.sites, s)
	return s
}

func (w *world) join(a, b *site, delay time.Duration) *cable {
	c := &cable{delay: delay}
	w.plug(c, a, b)
	w.cables = append(w.cables, c)
	return c
}

func (w *world) plug(c *cable, a, b *site) {
	binding := strconv.AppendInt(nil, int64(w.now), 10)
	end := func(s, other *site) *cableEnd {
		var secured *Secured
		if other.config.Creds != nil {
			secured = &Secured{Peer: other.config.Creds.Creds().Peer, Binding: binding}
		}
		return &cableEnd{site: s, conn: s.Connect(s.clock(), other.name(), secured)}
	}
	c.ends = [2]*cableEnd{end(a, b), end(b, a)}
}

// reset loses what is on the way, and connects afresh.
func (w *world) reset(c *cable) {
	for _, e := range c.ends {
		_ = e.site.Disconnect(e.site.clock(), e.conn, errors.New("reset"))
	}
	w.plug(c, c.ends[0].site, c.ends[1].site)
}

// crash takes a node away without a word to anyone.
func (w *world) crash(s *site) {
	w.sites = slices.DeleteFunc(w.sites, func(other *site) bool { return other == s })
	for _, c := range w.cables {
		c.silent = c.silent || c.ends[0].site == s || c.ends[1].site == s
	}
}

func (w *world) run(d time.Duration) { w.during(d, d, func() {}) }

// during calls do at once and then once a period.
func (w *world) during(d, period time.Duration, do func()) {
	for began := w.now; w.now < began+d; w.now += ms {
		if (w.now-began)%period == 0 {
			do()
		}
		for _, s := range w.sites {
			if s.Due() <= s.clock() {
				s.Tick(s.clock())
			}
			s.work()
		}
		for _, c := range w.cables {
			w.carry(c, c.ends[0], c.ends[1])
			w.carry(c, c.ends[1], c.ends[0])
		}
	}
}

func (w *world) carry(c *cable, from, to *cableEnd) {
	for !from.over {
		message, _, err := from.site.Next(from.site.clock(), from.conn, nil)
		if from.over = err != nil; message == nil {
			break
		}
		from.freeAt = max(from.freeAt, w.now)
		if c.bitsPerSecond > 0 {
			from.freeAt += time.Duration(float64(8*len(message)) / c.bitsPerSecond * float64(time.Second))
		}
		if from.bytes += len(message); c.tapped {
			c.capture = append(c.capture, message...)
		}
		from.out = append(from.out, packet{message, from.freeAt + c.delay + time.Duration(w.rand.Int64N(int64(c.jitter)+1))})
	}
	for ; !c.silent && len(from.out) > 0 && from.out[0].at <= w.now; from.out = from.out[1:] {
		to.site.Receive(to.site.clock(), to.conn, from.out[0].message)
	}
}

// subscribe returns once the mesh knows the subscription.
func (s *site) subscribe(sub Subscription) uint64 {
	w := s.world
	w.t.Helper()
	id, err := s.Subscribe(s.clock(), 0, sub)
	known := false
	if err = errors.Join(err, s.WhenKnown(s.clock(), func() { known = true })); err != nil {
		w.t.Fatalf("%v", err)
	}
	for deadline := w.now + time.Minute; !known; w.run(ms) {
		if w.now > deadline {
			w.t.Fatalf("%s never hears that its subscription is known", s.name())
		}
	}
	return id
}

// meet finds the route to a far site, which a first event would wait for.
func (s *site) meet(far *site) {
	if s.refresh(); !s.whole {
		s.questFor(far.name()).usedAt = s.clock()
		s.find(far.name())
		s.world.run(time.Second)
	}
}

func (s *site) publish(e event.Event) { s.offer(e, Offered{}) }

// epoch is the time of day at which the world begins.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// offer gives the event the world's time, unless it has one.
func (s *site) offer(e event.Event, o Offered) {
	o.Wall = epoch.Add(s.world.now)
	e.UnixNano, e.Publisher = cmp.Or(e.UnixNano, o.Wall.UnixNano()), event.PublisherOf(o.Source)
	o.Confidentiality = e.Group
	s.Take(s.clock(), &e, true)
	s.Publish(&e, &o)
}

func (s *site) status() api.Status { return s.Status(s.clock()) }

func (s *site) pathTo(name string) string {
	for _, r := range s.status().Routes {
		if r.To == name && !r.Degraded {
			return strings.Join(r.Path, " ")
		}
	}
	return ""
}

func (w *world) dropped() (total uint64) {
	for _, s := range w.sites {
		for _, count := range s.status().Dropped {
			total += count
		}
	}
	return total
}

package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/placement"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

const ms = time.Millisecond

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world runs engines on a virtual clock, with a mesh in which every message takes as long.
type world struct {
	t       failer
	rand    *rand.Rand
	now     time.Duration
	nodes   []*node
	links   []Link
	pending []happening
	// loss is the share of messages and frames that vanish.
	loss    float64
	serial  uint64
	results []Result
}

type happening struct {
	at time.Duration
	do func()
}

// node is an engine and its Env. What is on its disk and in its taps outlives a crash.
type node struct {
	*Engine
	w      *world
	config Config
	// side is its part of a mesh that has split.
	side int
	life int
	// skew is the error of its wall clock.
	skew time.Duration
	// user submits its queries.
	user string
	// heard counts the bytes of frames and messages that have come.
	heard int
	// met holds when this run last had a message from each node.
	met     map[string]time.Duration
	watches map[uint64]*Watch
	disk    map[string][]byte
	taps    map[uint64]*fakeTap
	stored  map[string]bool
}

type fakeTap struct {
	pattern  string
	released uint64
	events   []*event.Event
}

// newWorld joins its nodes in a line.
func newWorld(t failer, seed uint64, names ...string) *world {
	w := &world{t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: time.Second}
	for i, name := range names {
		n := &node{w: w, disk: map[string][]byte{}, taps: map[uint64]*fakeTap{}, stored: map[string]bool{}}
		n.config = Config{Name: name, Groups: func() []string { return nil }, Log: slog.New(slog.DiscardHandler), Stored: true, Rand: w.rand}
		if w.nodes = append(w.nodes, n); i > 0 {
			w.links = append(w.links, Link{A: names[i-1], B: name, Delay: 10 * ms})
		}
		n.start()
	}
	return w
}

func (w *world) node(name string) *node {
	if i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.config.Name == name }); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

func (n *node) start() {
	var saved []Record
	for _, key := range sortedKeys(n.disk) {
		saved = append(saved, Record{key, n.disk[key]})
	}
	n.life++
	n.watches, n.met = map[uint64]*Watch{}, map[string]time.Duration{}
	var err error
	if n.Engine, err = New(n.w.now, n.config, (*fakeEnv)(n), saved); err != nil {
		n.w.t.Fatalf("%v", err)
	}
}

func (n *node) crash() { n.Engine, n.life = nil, n.life+1 }

// after does something for this run of the node, if it lasts so long.
func (n *node) after(d time.Duration, do func()) {
	w, life := n.w, n.life
	i, _ := slices.BinarySearchFunc(w.pending, w.now+d+1, func(h happening, at time.Duration) int { return cmp.Compare(h.at, at) })
	w.pending = slices.Insert(w.pending, i, happening{w.now + d, func() {
		if n.life == life && n.Engine != nil {
			do()
		}
	}})
}

func (w *world) run(d time.Duration) {
	for end, turns := w.now+d, 0; ; turns++ {
		next, do := end, func() {}
		if len(w.pending) > 0 && w.pending[0].at <= next {
			next, do = w.pending[0].at, func() {
				h := w.pending[0]
				w.pending = w.pending[1:]
				h.do()
			}
		}
		idle := next == end && (len(w.pending) == 0 || w.pending[0].at > end)
		for _, n := range w.nodes {
			if n.Engine != nil && (n.Due() < next || idle && n.Due() == next) {
				next, do, idle = n.Due(), func() { n.Tick(w.now) }, false
			}
		}
		if next > w.now {
			turns = 0
		} else if turns > 1e5 {
			w.t.Fatalf("the clock stands still at %v", w.now)
		}
		if w.now = max(w.now, next); idle {
			return
		}
		do()
	}
}

func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	for end := w.now + 3*time.Minute; !holds(); w.run(10 * ms) {
		if w.now > end {
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// await returns what a call gives to its done.
func await[Reply any](w *world, call func(done func(Reply, error))) (reply Reply, err error) {
	w.t.Helper()
	answered := false
	call(func(r Reply, e error) { reply, err, answered = r, e, true })
	w.until("the call is answered", func() bool { return answered })
	return reply, err
}

func (n *node) trySubmit(texts ...string) error {
	n.w.t.Helper()
	queries, err := operators.Parse("test", strings.NewReader(strings.Join(texts, "\n---\n")))
	if err != nil {
		n.w.t.Fatalf("%v", err)
	}
	_, err = await(n.w, func(done func(api.QuerySubmitReply, error)) { n.Submit(n.w.now, n.user, queries, done) })
	return err
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (n *node) submit(texts ...string) {
	n.w.t.Helper()
	n.w.check(n.trySubmit(texts...))
}

func (n *node) shown(name string) api.Query {
	n.w.t.Helper()
	q, err := await(n.w, func(done func(api.Query, error)) { n.Show(n.w.now, api.QueryRequest{Name: name}, done) })
	n.w.check(err)
	return q
}

func (n *node) tryMove(name, operator, to string) error {
	_, err := await(n.w, func(done func(api.QuerySummary, error)) {
		n.Move(n.w.now, api.QueryMoveRequest{Name: name, Operator: operator, Node: to}, done)
	})
	return err
}

func (n *node) stopQuery(name string) {
	n.w.t.Helper()
	_, err := await(n.w, func(done func(api.QuerySummary, error)) { n.Stop(n.w.now, api.QueryRequest{Name: name}, done) })
	n.w.check(err)
}

// send publishes a reading. With options it can be made guaranteed or confidential.
func (n *node) send(name string, value float64, options ...func(*event.Event)) {
	w := n.w
	w.serial++
	e := &event.Event{Subject: name, Body: fmt.Appendf(nil, `{"value":%v}`, value), Serial: w.serial, UnixNano: epoch.Add(w.now).UnixNano(), Taken: w.now}
	for _, option := range options {
		option(e)
	}
	if e.Kept {
		n.Expect(w.now, name, e.Group)
		for _, id := range sortedKeys(n.taps) {
			if tap := n.taps[id]; subject.Matches(tap.pattern, name) {
				tap.events = append(tap.events, e)
				n.Readable(w.now, id)
			}
		}
	}
	n.Offer(w.now, e)
}

func kept(e *event.Event) { e.Kept = true }

// bodies lists the results on a subject.
func (w *world) bodies(name string) (bodies []string) {
	for _, r := range w.results {
		if r.Subject == name {
			bodies = append(bodies, string(r.Body))
		}
	}
	return bodies
}

// fakeEnv is a node as its engine sees it.
type fakeEnv node

func (v *fakeEnv) Wall() time.Time              { return epoch.Add(v.w.now + v.skew) }
func (v *fakeEnv) Site() (placement.Site, bool) { return placement.Site{Name: v.config.Name}, true }

func (v *fakeEnv) Reaches(name string) bool {
	other := v.w.node(name)
	return other != nil && other.Engine != nil && other.side == v.side
}

func (v *fakeEnv) Reads(name, within string) bool {
	groups, _ := v.Groups(name)
	return within == "" || group.Member(groups, within)
}

// Groups forgets a node that is out of reach after ten minutes or a restart, as the mesh does.
func (v *fakeEnv) Groups(name string) ([]string, bool) {
	if at, met := v.met[name]; name != v.config.Name && !v.Reaches(name) && (!met || v.w.now-at > 10*time.Minute) {
		return nil, false
	}
	return v.w.node(name).config.Groups(), true
}

func (v *fakeEnv) carry(to string, bytes int, arrive func(*node)) {
	if other := v.w.node(to); v.Reaches(to) && v.w.rand.Float64() >= v.w.loss {
		other.heard += bytes
		other.after(10*ms, func() {
			other.met[v.config.Name] = v.w.now
			arrive(other)
		})
	}
}

func (v *fakeEnv) Tell(to placement.Site, message []byte) {
	v.carry(to.Name, len(message), func(other *node) { other.Hear(v.w.now, v.config.Name, message) })
}

func (v *fakeEnv) Send(to placement.Site, f Frame) {
	if f.Group != "" && !group.Member(v.w.node(to.Name).config.Groups(), f.Group) {
		v.w.t.Fatalf("%s sends what is kept within %s to %s", v.config.Name, f.Group, to.Name)
	}
	v.carry(to.Name, len(f.Body), func(other *node) { other.Receive(v.w.now, v.config.Name, f.Body, 10*ms) })
}

func (v *fakeEnv) Map() ([]Link, bool) {
	return slices.DeleteFunc(slices.Clone(v.w.links), func(l Link) bool {
		return l.A != v.config.Name && !v.Reaches(l.A) || l.B != v.config.Name && !v.Reaches(l.B)
	}), true
}

func (v *fakeEnv) Survey([]placement.Site, func(time.Duration, []Link, []string)) {
	v.w.t.Fatalf("a whole map needs no survey")
}

func (v *fakeEnv) Nearest(placement.Point, int, func(time.Duration, []placement.Site, error)) {
	v.w.t.Fatalf("a whole map needs no search")
}

func (v *fakeEnv) Announce(w Watch) (uint64, error) {
	v.w.serial++
	w.Home, v.watches[v.w.serial] = v.config.Name, &w
	for _, n := range v.w.nodes {
		n.after(0, func() { n.Noticed(v.w.now, w.Query) })
	}
	return v.w.serial, nil
}

func (v *fakeEnv) Withdraw(id uint64) { delete(v.watches, id) }

func (v *fakeEnv) WhenKnown(done func(time.Duration)) error {
	(*node)(v).after(ms, func() { done(v.w.now) })
	return nil
}

func (v *fakeEnv) Watches(name string) (watches []*Watch) {
	for _, n := range v.w.nodes {
		for _, id := range sortedKeys(n.watches) {
			if w := n.watches[id]; w.Pattern != "" && subject.Matches(w.Pattern, name) {
				watches = append(watches, w)
			}
		}
	}
	return watches
}

func (v *fakeEnv) Notices(topic string) (notices []*Watch) {
	for _, n := range v.w.nodes {
		for _, id := range sortedKeys(n.watches) {
			if w := n.watches[id]; w.Query == topic {
				notices = append(notices, w)
			}
		}
	}
	return notices
}

func (v *fakeEnv) Homes(query string) (homes []string) {
	for _, n := range v.w.nodes {
		for w := range maps.Values(n.watches) {
			if query == "" && !w.IsNotice() || w.Query == query {
				with(&homes, w.Home)
			}
		}
	}
	return homes
}

func (v *fakeEnv) OpenTap(id uint64, pattern string) error {
	v.taps[id] = cmp.Or(v.taps[id], &fakeTap{pattern: pattern})
	return nil
}

func (v *fakeEnv) CloseTap(id uint64) { delete(v.taps, id) }
func (v *fakeEnv) OpenTaps() []uint64 { return sortedKeys(v.taps) }

func (v *fakeEnv) ReadTap(id, after uint64) (*event.Event, uint64) {
	tap := v.taps[id]
	if after = max(after, tap.released); after < uint64(len(tap.events)) {
		return tap.events[after], after + 1
	}
	return nil, 0
}

func (v *fakeEnv) ReleaseTap(id, upTo uint64) {
	if tap := v.taps[id]; tap != nil {
		tap.released = max(tap.released, upTo)
	}
}

func (v *fakeEnv) Publish(r Result, done func(time.Duration, error)) {
	if r.Offer.Delivery == qos.AtMostOnce {
		v.w.results = append(v.w.results, r)
		return
	}
	(*node)(v).after(2*ms, func() {
		found := attrs.Of(&event.Event{Header: r.Header, Body: r.Body})
		if key := r.Subject + string(found.Source) + string(found.ID); !v.stored[key] {
			v.stored[key], v.w.results = true, append(v.w.results, r)
		}
		done(v.w.now, nil)
	})
}

func (v *fakeEnv) Save(records []Record, done func(time.Duration, error)) {
	(*node)(v).after(2*ms, func() {
		for _, r := range records {
			if v.disk[r.Key] = r.Value; r.Value == nil {
				delete(v.disk, r.Key)
			}
		}
		if done != nil {
			done(v.w.now, nil)
		}
	})
}

package mesh

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

func anySubject(string) bool { return true }

// watchMap looks once a second, as a console does, and calls do each 10 ms.
func (s *site) watchMap(d time.Duration, do func()) api.MeshMap {
	for range d / time.Second {
		s.Map(s.clock())
		s.world.during(time.Second, 10*ms, do)
	}
	return s.Map(s.clock())
}

func (s *site) listSubjects() api.SubjectList {
	s.Subjects(s.clock(), anySubject)
	s.world.run(2 * time.Second)
	return s.Subjects(s.clock(), anySubject)
}

func nodeOn(view api.MeshMap, name string) api.MapNode {
	return view.Nodes[slices.IndexFunc(view.Nodes, func(n api.MapNode) bool { return n.Name == name })]
}

func linkOn(view api.MeshMap, a, b string) api.MapLink {
	return view.Links[slices.IndexFunc(view.Links, func(l api.MapLink) bool { return l.A == a && l.B == b })]
}

// noise does not compress.
func (w *world) noise(size int) []byte {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(w.rand.Uint32())
	}
	return body
}

// thinLine is a > b > c, of which c looks. Its uplink, b to c, has the given rate.
func thinLine(t *testing.T, bitsPerSecond float64) (w *world, a, c *site, uplink *cable) {
	w = ownHorizon(t)
	a, b, c := w.add("a"), w.add("b"), w.add("c")
	w.join(a, b, 2*ms)
	uplink = w.join(b, c, 20*ms)
	uplink.bitsPerSecond = bitsPerSecond
	w.run(5 * time.Second)
	c.subscribe(Subscription{Subject: "plant.>"})
	return w, a, c, uplink
}

func TestTheMapShowsTheLoadAndQueueOfAFullLink(t *testing.T) {
	w, a, c, _ := thinLine(t, 400_000)
	view := c.watchMap(8*time.Second, func() {
		a.publish(event.Event{Subject: "plant.bulk", Body: w.noise(1000), Profile: event.Profile{Priority: 1, Validity: 2 * time.Second}})
	})
	if n := nodeOn(view, "a"); n.State != api.NodeAnswering || strings.Join(n.Path, " ") != "c b a" {
		t.Errorf("node a is %+v, want it answering by b", n)
	}
	l := linkOn(view, "b", "c")
	if l.State != api.LinkUp || l.DelayMS < 19 || l.DelayMS > 30 || len(l.Directions) != 2 {
		t.Fatalf("the uplink is %+v, want it up with 20 ms and both directions", l)
	}
	d := l.Directions[0]
	if d.From != "b" || math.Abs(d.Load.BitsPerSecond-400_000) > 60_000 || math.Abs(float64(d.CapacityBitsPerSecond)-400_000) > 60_000 {
		t.Errorf("b sends %+v of %d bit/s, want about 400000 of as many", d.Load, d.CapacityBitsPerSecond)
	}
	if len(d.Queues) != 1 || d.Queues[0].Priority != 1 || d.Queues[0].Events < 50 || nodeOn(view, "b").Dropped == 0 {
		t.Errorf("b queues %+v and has dropped %d, want a long queue at priority 1, and drops", d.Queues, nodeOn(view, "b").Dropped)
	}
}

func TestViewersShareTheQuestionsAndNoneIsAskedUnlessOneLooks(t *testing.T) {
	w, _, c, uplink := thinLine(t, 0)
	cost := func(do func()) int {
		before := uplink.ends[0].bytes + uplink.ends[1].bytes
		w.during(20*time.Second, 10*ms, do)
		return uplink.ends[0].bytes + uplink.ends[1].bytes - before
	}
	w.run(time.Minute)
	idle := cost(func() {})
	watched := cost(func() { c.Map(c.clock()) })
	if asked := c.census.questions; asked > 2*23 {
		t.Errorf("2000 looks in 20 s asked %d questions, want about one a second for each of two nodes", asked)
	}
	w.run(lookFor + time.Second)
	asked := c.census.questions
	if after := cost(func() {}); c.census.questions != asked || after > idle+200 {
		t.Errorf("with nobody looking, %d questions were asked and %d bytes sent; want none, and the %d of an idle link", c.census.questions-asked, after, idle)
	}
	t.Logf("in 20 s the uplink carried %d bytes idle, and %d while watched", idle, watched)
}

func TestTheCensusWaitsForUrgentEvents(t *testing.T) {
	w, a, c, _ := thinLine(t, 64_000)
	alarm := func() {
		a.publish(event.Event{Subject: "plant.alarm", Body: w.noise(200), Profile: event.Profile{Priority: urgentPriority, Validity: time.Second}})
	}
	w.during(2*time.Second, 10*ms, alarm)
	if n := nodeOn(c.watchMap(6*time.Second, alarm), "a"); n.State != api.NodeSilent || n.AgeMS != nil {
		t.Errorf("while alarms fill the uplink, node a is %+v; want it silent", n)
	}
	if n := nodeOn(c.watchMap(6*time.Second, func() {}), "a"); n.State != api.NodeAnswering {
		t.Errorf("after the alarms, node a is %+v; want it answering", n)
	}
}

func TestTheCensusKeepsToItsShareOfAThinLink(t *testing.T) {
	w, a, c, uplink := thinLine(t, 19_200)
	for i := range 6 {
		w.join(a, w.add(fmt.Sprint("far", i)), ms)
	}
	w.run(30 * time.Second)
	for range 20 { // so that the link is measured
		a.publish(event.Event{Subject: "plant.bulk", Body: w.noise(1000)})
	}
	w.run(30 * time.Second)
	before := uplink.ends[0].bytes
	view := c.watchMap(40*time.Second, func() {})
	if share := 8 * float64(uplink.ends[0].bytes-before) / 40 / uplink.bitsPerSecond; share > 0.1 {
		t.Errorf("the census took %.0f%% of the uplink, want under 10%% with the link's own frames", 100*share)
	}
	for _, n := range view.Nodes {
		if n.State != api.NodeAnswering {
			t.Errorf("got %+v, want it answering", n)
		}
	}
}

func TestTheMapFollowsACutLink(t *testing.T) {
	w := ownHorizon(t)
	a, b, c := w.add("a"), w.add("b"), w.add("c")
	direct, detour := w.join(a, b, 5*ms), w.join(a, c, 10*ms)
	w.join(c, b, 10*ms)
	w.run(3 * time.Second)
	a.watchMap(2*time.Second, func() {})

	direct.silent = true
	view := a.watchMap(4*time.Second, func() {})
	if n, l := nodeOn(view, "b"), linkOn(view, "a", "b"); strings.Join(n.Path, " ") != "a c b" || n.State != api.NodeAnswering || l.State != api.LinkSuspect {
		t.Errorf("got %+v and %+v, want b answering by c, and its link suspect", n, l)
	}
	detour.silent = true
	view = a.watchMap(40*time.Second, func() {})
	if n := nodeOn(view, "b"); n.State != api.NodeUnreachable || linkOn(view, "a", "b").State != api.LinkDown || linkOn(view, "b", "c").State != api.LinkUnknown {
		t.Errorf("got %+v, want b unreachable, its link to a down, and that to c unknown", view)
	}
}

func TestNodesAnswerInAMeshBeyondTheHorizon(t *testing.T) {
	w := ownHorizon(t)
	a, z := w.add("a", withHorizon(3)), w.add("z", withHorizon(2))
	w.chain(a, z, "n", 8, 2*ms, withHorizon(2))
	w.run(20 * time.Second)
	view := a.watchMap(3*time.Second, func() {})
	if !view.Partial || len(view.Nodes) < 4 || len(view.Nodes) > 6 {
		t.Errorf("got %d nodes and partial %v, want only those within the horizon", len(view.Nodes), view.Partial)
	}
	for _, n := range view.Nodes {
		if n.State != api.NodeAnswering {
			t.Errorf("got %+v, want it answering", n)
		}
	}
}

func TestSubjectsAreListedWithinLimitsAndGroups(t *testing.T) {
	w, ca := ownHorizon(t), newAuthority(t)
	field, carrier, control := w.add("field", ca.member("plant")), w.add("carrier", ca.member()), w.add("control", ca.member("plant"))
	w.join(field, carrier, ms)
	tapped := w.join(carrier, control, ms)
	w.run(3 * time.Second)
	tapped.tapped = true
	w.during(3*time.Second, 100*ms, func() {
		field.publish(event.Event{Subject: "plant.level", Profile: event.Profile{Priority: 6}})
		field.publish(event.Event{Subject: "plant.recipe", Profile: event.Profile{Group: "plant"}})
		field.publish(event.Event{Subject: "_INBOX.reply"})
	})
	level := api.ActiveSubject{Subject: "plant.level", Node: "field", Priority: 6, EventsPerSecond: 10}
	if got := control.listSubjects().Subjects; len(got) != 2 || got[0] != level || got[1].Subject != "plant.recipe" {
		t.Errorf("a member is told of %+v, want %+v and the recipe", got, level)
	}
	if bytes.Contains(tapped.capture, []byte("plant.recipe")) {
		t.Error("the carrier can read the answer")
	}
	if got := carrier.listSubjects().Subjects; len(got) != 1 || got[0].Subject != "plant.level" {
		t.Errorf("the carrier is told of %+v, want only the level", got)
	}

	for i := range 2 * maxActive {
		field.publish(event.Event{Subject: fmt.Sprintf("plant.%x.%d", w.noise(4), i)})
	}
	w.run(subjectsEvery)
	control.listSubjects()
	if list := control.listSubjects(); !list.Partial || len(list.Subjects) < 100 || len(field.activity.subjects) != maxActive {
		t.Errorf("of many subjects, %d are remembered and %d listed, with partial %v", len(field.activity.subjects), len(list.Subjects), list.Partial)
	}
}

func TestNoNoteUpsetsTheCensus(t *testing.T) {
	w, a, c, _ := thinLine(t, 0)
	odd := wire.Bytes(&wire.Census{
		UptimeMs: math.MaxUint64, Links: []*wire.Census_Link{{Peer: "a"}, {Peer: "b", DelayUs: math.MaxUint64}, {Peer: "nobody"}},
		Subjects: &wire.Census_Subjects{Listed: []*wire.Census_Subject{{Name: "x", PerSecond: float32(math.NaN())}}},
	})
	rapid.Check(t, func(t *rapid.T) {
		w.run(100 * ms)
		c.Map(c.clock())
		count := rapid.Uint32Range(0, 2)
		for range 3 {
			c.receiveCensus(c.members[a.name()], &wire.CensusNote{
				Number: c.census.questions + uint64(count.Draw(t, "number")) - 1, Index: count.Draw(t, "index"), Parts: count.Draw(t, "parts"),
				Part: rapid.OneOf(rapid.Just(odd), rapid.SliceOf(rapid.Byte())).Draw(t, "part"), Compressed: rapid.Bool().Draw(t, "compressed"),
			})
		}
		if view := c.Map(c.clock()); len(view.Nodes) != 3 || len(view.Links) != 2 {
			t.Fatalf("the map is %+v", view)
		}
		if list := c.Subjects(c.clock(), anySubject); len(list.Subjects) > 0 {
			t.Fatalf("the subjects are %+v", list)
		}
	})
	if n := nodeOn(c.watchMap(10*time.Second, func() {}), "a"); n.State != api.NodeAnswering {
		t.Errorf("afterwards, node a is %+v", n)
	}
}

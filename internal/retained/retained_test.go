package retained

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/subject"
)

type letter struct {
	from, to string
	talk     []byte
}

// world is tables on one clock, whose talk waits in post.
type world struct {
	now    time.Duration
	limit  Usage
	tables map[string]*Table
	post   []letter
	runs   uint64
	shed   int
}

func newWorld(limit Usage, names ...string) *world {
	w := &world{limit: limit, tables: map[string]*Table{}}
	for _, name := range names {
		w.start(name)
	}
	return w
}

func (w *world) start(name string) {
	w.runs++
	w.tables[name] = New(Config{
		Epoch: w.runs << 32, Limit: w.limit, Changed: func(string) {}, Shed: func() { w.shed++ },
		Send: func(to string, talk []byte) { w.post = append(w.post, letter{name, to, talk}) },
	})
}

func (w *world) tick(d time.Duration, linked bool) {
	w.now += d
	names := slices.Sorted(maps.Keys(w.tables))
	for _, name := range names {
		w.tables[name].Reach(w.now, slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name || !linked }))
		w.tables[name].Tick(w.now)
	}
}

func (w *world) deliver(i int) {
	l := w.post[i]
	w.post = slices.Delete(w.post, i, i+1)
	w.tables[l.to].Hear(w.now, l.from, nil, l.talk)
}

func (w *world) settle() {
	for range 2 {
		for w.tick(mostPatience, true); len(w.post) > 0; {
			w.deliver(0)
		}
	}
}

func (w *world) set(node, name, payload string) error {
	w.now += tidyEvery
	stamp, err := w.tables[node].Reserve(w.now, time.Unix(0, int64(w.now)), name, len(payload))
	if err == nil {
		w.tables[node].Set(Message{Subject: name, Payload: []byte(payload), Stamp: stamp, Expires: event.Never})
	}
	return err
}

// subscribe returns what the subscriber believes, from now on.
func (w *world) subscribe(node, pattern string) (map[string]string, *Want) {
	t, seen := w.tables[node], map[string]string{}
	want := t.Want(pattern, func(name string) {
		if seen[name] = string(t.Get(w.now, name).Payload); seen[name] == "" {
			delete(seen, name)
		}
	})
	t.Fetch(w.now, want, func() { t.Begin(w.now, want) })
	return seen, want
}

func TestANewSubscriberGetsTheLatestWhateverWasLostBefore(t *testing.T) {
	nodes, patterns := []string{"a", "b", "c"}, []string{">", "x.*", "*.1", "x.1", "y.>"}
	rapid.Check(t, func(t *rapid.T) {
		w, latest := newWorld(DefaultLimit, nodes...), map[string]string{}
		node, pattern := rapid.SampledFrom(nodes), rapid.SampledFrom(patterns)
		letter := func(t *rapid.T) int {
			if len(w.post) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(w.post)-1).Draw(t, "letter")
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				name := rapid.StringMatching(`[xy]\.[12]`).Draw(t, "subject")
				latest[name] = strings.Repeat(fmt.Sprint(w.now), rapid.SampledFrom([]int{0, 1, pageBytes / 2}).Draw(t, "size"))
				if err := w.set(node.Draw(t, "node"), name, latest[name]); err != nil {
					t.Fatal(err)
				}
			},
			"subscribe": func(t *rapid.T) { w.subscribe(node.Draw(t, "node"), pattern.Draw(t, "pattern")) },
			"tick":      func(t *rapid.T) { w.tick(leastPatience, rapid.Bool().Draw(t, "linked")) },
			"deliver":   func(t *rapid.T) { w.deliver(letter(t)) },
			"settle":    func(*rapid.T) { w.settle() },
			"lose":      func(t *rapid.T) { i := letter(t); w.post = slices.Delete(w.post, i, i+1) },
			"restart": func(t *rapid.T) {
				name := node.Draw(t, "node")
				old := w.tables[name]
				w.start(name)
				for _, e := range old.within(">", func(e *entry) bool { return e.from == nil }) {
					w.tables[name].Set(e.Message)
				}
			},
		})
		w.settle()
		for _, node := range nodes {
			pattern := pattern.Draw(t, "last pattern")
			got, _ := w.subscribe(node, pattern)
			w.settle()
			want := maps.Clone(latest)
			maps.DeleteFunc(want, func(name, payload string) bool { return payload == "" || !subject.Matches(pattern, name) })
			if !maps.Equal(got, want) {
				t.Fatalf("%s at node %s: got %.20q, want %.20q", pattern, node, got, want)
			}
		}
	})
}

func TestAFullTableRefusesNewSubjectsUntilOneIsCleared(t *testing.T) {
	w := newWorld(Usage{Messages: 2, Bytes: 20}, "a", "b")
	for i, step := range []struct {
		subject, payload string
		want             error
	}{
		{"x", "1", nil}, {"y", "1", nil}, {"z", "1", ErrFull}, {"x", "2", nil}, {"x", strings.Repeat("3", 18), ErrFull}, {"y", "", nil}, {"z", "1", nil},
	} {
		if err := w.set("a", step.subject, step.payload); !errors.Is(err, step.want) {
			t.Fatalf("step %d: got %v, want %v", i, err, step.want)
		}
		if i == 1 { // node b never hears that y was cleared
			_, want := w.subscribe("b", "y")
			w.settle()
			w.tables["b"].End(want)
		}
	}
	got, _ := w.subscribe("b", "y")
	if w.settle(); len(got) > 0 {
		t.Errorf("got %v, which was cleared", got)
	}
}

func TestCopiesThatNobodyWantsMakeRoom(t *testing.T) {
	w := newWorld(Usage{Messages: 1, Bytes: 20}, "a", "b", "c")
	if err := errors.Join(w.set("a", "x", "1"), w.set("b", "y", "2")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"x", "y", "x"} {
		got, want := w.subscribe("c", name)
		if w.settle(); len(got) != 1 || w.shed > 0 {
			t.Errorf("%s: got %v, with %d shed", name, got, w.shed)
		}
		w.tables["c"].End(want)
	}
	got, _ := w.subscribe("c", ">")
	if w.settle(); len(got) != 1 || w.shed != 1 {
		t.Errorf("got %v, with %d shed; want one of each", got, w.shed)
	}
}

func FuzzHear(f *testing.F) {
	w := newWorld(DefaultLimit, "a", "b")
	w.tick(0, true)
	_ = w.set("a", "x", "1")
	for w.subscribe("b", ">"); len(w.post) > 0; w.deliver(0) {
		f.Add(w.post[0].talk)
	}
	f.Fuzz(func(t *testing.T, talk []byte) {
		w := newWorld(DefaultLimit, "a", "b")
		w.tick(0, true)
		got, _ := w.subscribe("b", ">")
		w.tables["b"].Hear(w.now, "a", nil, talk)
		for name := range got {
			if err := subject.CheckLiteral(name); err != nil {
				t.Error(err)
			}
		}
	})
}

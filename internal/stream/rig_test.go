package stream_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/operators"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

const years = 300_000_000 // in seconds

// rig runs one operator, x, between the sources a and b and a sink. Every item crosses its edge encoded.
type rig struct {
	t       rapid.TB
	now     time.Duration
	tasks   []*stream.Task
	steps   map[*stream.Task]*stream.Step
	results []stream.Result
	group   string
	trace   *event.Trace
}

func queryOf(t rapid.TB, x string) *operators.Query {
	text := "name: q\noperators:\n  a: {type: source, subject: a}\n  x: {" + x + "}\n  out: {type: sink, in: x, subject: out}\n"
	if strings.Contains(x, "[a, b]") {
		text += "  b: {type: source, subject: b}\n"
	}
	queries, err := operators.Parse("q.yaml", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return queries[0]
}

var host = &stream.Host{Node: "n"}

// newRig has a's publishers on the given nodes, and b's on n.
func newRig(t rapid.TB, x string, nodes ...string) *rig {
	r := &rig{t: t, steps: map[*stream.Task]*stream.Step{}}
	r.grow(x, nodes...)
	return r
}

func (r *rig) grow(x string, nodes ...string) {
	var tasks []*stream.Task
	for _, s := range stream.Expand(queryOf(r.t, x), "", map[string][]string{"a": nodes, "b": {"n"}}) {
		task := r.task(s.Key)
		if task == nil {
			task = stream.NewTask(s, host, r.now)
		} else if err := task.Update(s); err != nil {
			r.t.Fatal(err)
		}
		for _, in := range s.Inputs {
			task.AddInput(r.now, in.From, in.Port)
		}
		for _, in := range task.Inputs() {
			if !slices.Contains(s.Inputs, in) {
				task.RemoveInput(r.now, in.From, &stream.Output{})
			}
		}
		tasks, r.steps[task] = append(tasks, task), s
	}
	r.tasks = tasks
}

func (r *rig) task(key string) *stream.Task {
	for _, task := range r.tasks {
		if r.steps[task].Key == key {
			return task
		}
	}
	return nil
}

func (r *rig) send(source string, second int, body string) {
	at := time.Unix(int64(second), 0).UnixNano()
	e := &event.Event{Subject: source[:1], Body: []byte(body), UnixNano: at, Taken: r.now, Trace: r.trace, Profile: event.Profile{Group: r.group}}
	r.do(r.task(source), func(t *stream.Task, out *stream.Output) { t.Push(r.now, "", stream.FromEvent(e, "n"), out) })
}

func (r *rig) sendAll(source string, seconds ...int) {
	for _, second := range seconds {
		r.send(source, second, fmt.Sprint(second%1000))
	}
}

func (r *rig) do(task *stream.Task, act func(*stream.Task, *stream.Output)) {
	var out stream.Output
	act(task, &out)
	r.results = append(r.results, out.Results...)
	key := r.steps[task].Key
	for _, next := range r.tasks {
		if !slices.ContainsFunc(next.Inputs(), func(in stream.Input) bool { return in.From == key }) {
			continue
		}
		r.do(next, func(t *stream.Task, onward *stream.Output) {
			for _, it := range out.Items {
				it, _, err := stream.DecodeItem(it.Append(nil, r.now), r.now)
				if err != nil {
					r.t.Fatal(err)
				}
				t.Push(r.now, key, it, onward)
			}
			if out.Marked {
				t.Mark(r.now, key, out.Mark, onward)
			}
		})
	}
}

func (r *rig) wait(d time.Duration) {
	for end := r.now + d; r.now < end; {
		r.now += 500 * time.Millisecond
		for _, task := range r.tasks {
			if r.do(task, func(t *stream.Task, out *stream.Output) { t.Tick(r.now, out) }); task.Due() <= r.now {
				r.t.Fatalf("%s is still due after its tick", r.steps[task].Key)
			}
		}
	}
}

func (r *rig) restore() {
	for i, task := range r.tasks {
		restored, err := stream.Restore(r.steps[task], host, r.now, task.Snapshot(nil, r.now))
		if err != nil || restored.StateBytes() != task.StateBytes() {
			r.t.Fatalf("%s: %v, or its size changed", r.steps[task].Key, err)
		}
		r.replace(i, restored)
	}
}

func (r *rig) replace(i int, task *stream.Task) {
	r.tasks[i], r.steps[task] = task, r.steps[r.tasks[i]]
}

func (r *rig) flush() {
	for _, task := range r.tasks {
		r.do(task, func(t *stream.Task, out *stream.Output) { t.Flush(r.now, out) })
	}
}

// want compares each result's value, or else its whole body.
func (r *rig) want(values string) {
	r.t.Helper()
	var got []string
	for _, result := range r.results {
		body := string(result.Body)
		if rest, ok := strings.CutPrefix(body, `{"value":`); ok {
			body = rest[:strings.IndexAny(rest, ",}")]
		}
		got = append(got, body)
	}
	if strings.Join(got, " ") != values {
		r.t.Fatalf("got %q, want %q", got, values)
	}
}

func (r *rig) messages() (all []string) {
	for _, result := range r.results {
		all = append(all, string(result.Header)+string(result.Body))
	}
	return all
}

// Package replay runs a query over logs, with no node and no clock. Each log
// stands for one publisher's node, so the steps are those that a mesh would run.
package replay

import (
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/operators"
)

// Query is one query's runs, one for each binding of its tokens.
type Query struct {
	query  *operators.Query
	tokens []string
	host   *stream.Host
	// logs are patterns of the subjects that each log publishes on.
	logs []string
	// marks are how far each log is known to have come, for runs that start later.
	marks   []int64
	runs    []*run
	seen    map[string]bool
	publish func(stream.Result)
	modules *Modules
}

type run struct {
	binding stream.Binding
	tasks   []*task
	readers map[*task][]*task
}

type task struct {
	*stream.Task
	step *stream.Step
	// callModule is set for an added type.
	callModule func(*stream.Output)
}

// ended is the mark of a log that has no more rows.
const ended = 1<<63 - 1

// New starts a query, without its pins. Generators start at the given time.
func New(q *operators.Query, logs []string, start time.Time, modules *Modules, publish func(stream.Result)) *Query {
	free := *q
	free.Operators = slices.Clone(q.Operators)
	for i := range free.Operators {
		free.Operators[i].Node, free.Operators[i].With = "", ""
	}
	r := &Query{
		query: &free, tokens: stream.Tokens(q), host: &stream.Host{Node: "run", Started: start}, logs: logs,
		marks: slices.Repeat([]int64{stream.NoMark}, len(logs)), seen: map[string]bool{}, publish: publish, modules: modules,
	}
	if len(r.tokens) == 0 {
		r.start("")
	}
	return r
}

// Expect starts the runs that a subject calls for.
func (r *Query) Expect(concrete string) {
	if r.seen[concrete] || len(r.tokens) == 0 {
		return
	}
	r.seen[concrete] = true
	for i := range r.query.Operators {
		if o := &r.query.Operators[i]; o.Type == "source" {
			b, ok := stream.Bind(o.Param("subject"), concrete)
			if ok && b.Complete(r.tokens) && !slices.ContainsFunc(r.runs, func(one *run) bool { return one.binding == b }) {
				r.start(b)
			}
		}
	}
}

func (r *Query) start(b stream.Binding) {
	const nowhere = "none" // the node of a source that no log feeds
	publishers := map[string][]string{}
	for i := range r.query.Operators {
		o := &r.query.Operators[i]
		for log, pattern := range r.logs {
			if o.Type == "source" && subject.Overlap(b.Fill(o.Param("subject")), pattern) {
				publishers[o.ID] = append(publishers[o.ID], strconv.Itoa(log))
			}
		}
		if publishers[o.ID] == nil {
			publishers[o.ID] = []string{nowhere}
		}
	}
	one := &run{binding: b, readers: map[*task][]*task{}}
	byKey := map[string]*task{}
	for _, step := range stream.Expand(r.query, b, publishers) {
		t := &task{Task: stream.NewTask(step, r.host, 0), step: step}
		for _, in := range step.Inputs {
			t.AddInput(0, edgeName(in), in.Port)
			if from := byKey[in.From]; !slices.Contains(one.readers[from], t) {
				one.readers[from] = append(one.readers[from], t)
			}
		}
		if step.Operator.Added() != nil {
			r.modules.start(t, r.query)
		}
		one.tasks, byKey[step.Key] = append(one.tasks, t), t
	}
	r.runs = append(r.runs, one)
	r.mark(one, nowhere, ended)
	for log, mark := range r.marks {
		r.mark(one, strconv.Itoa(log), mark)
	}
}

func edgeName(in stream.Input) string { return in.From + ":" + strconv.Itoa(in.Port) }

// Push takes a log's next event.
func (r *Query) Push(log int, it *stream.Item) {
	r.Expect(it.Subject)
	node := strconv.Itoa(log)
	for _, one := range r.runs {
		for _, t := range one.tasks {
			if s := t.step; s.Node == node && subject.Matches(s.Subject, it.Subject) {
				var out stream.Output
				t.Push(0, "", it, &out)
				r.deliver(one, t, &out)
			}
		}
	}
}

// Begin says at what time a log starts, so that it holds no earlier window open.
func (r *Query) Begin(log int, at int64) {
	r.marks[log] = at
	for _, one := range r.runs {
		r.mark(one, strconv.Itoa(log), at)
	}
}

// End says that a log has no more rows.
func (r *Query) End(log int) { r.Begin(log, ended) }

func (r *Query) mark(one *run, node string, at int64) {
	for _, t := range one.tasks {
		if t.step.Node == node {
			var out stream.Output
			t.Mark(0, "", at, &out)
			r.deliver(one, t, &out)
		}
	}
}

// Generate runs the generators until so long after the start.
func (r *Query) Generate(until time.Duration) {
	for _, one := range r.runs {
		for {
			var next *task
			for _, t := range one.tasks {
				if t.step.Operator.Type == "generate" && t.Due() <= until && (next == nil || t.Due() < next.Due()) {
					next = t
				}
			}
			if next == nil {
				break
			}
			var out stream.Output
			next.Tick(next.Due(), &out)
			r.deliver(one, next, &out)
		}
	}
}

// Flush emits all that is still pending.
func (r *Query) Flush() {
	for _, one := range r.runs {
		for _, t := range one.tasks {
			var out stream.Output
			t.Flush(0, &out)
			r.deliver(one, t, &out)
		}
	}
}

func (r *Query) deliver(one *run, from *task, out *stream.Output) {
	for _, result := range out.Results {
		r.publish(result)
	}
	for _, t := range one.readers[from] {
		for _, in := range t.step.Inputs {
			if in.From != from.step.Key {
				continue
			}
			var next stream.Output
			name := edgeName(in)
			for _, it := range out.Items {
				t.Push(0, name, it, &next)
			}
			if out.Marked {
				t.Mark(0, name, out.Mark, &next)
			}
			for queued, _ := t.Queued(); queued; queued, _ = t.Queued() {
				t.callModule(&next)
			}
			r.deliver(one, t, &next)
		}
	}
}

// Counts adds up an operator's steps. Of a split aggregate, In is its parts' and Out its merge's.
func (r *Query) Counts(id string) (sum stream.Counts) {
	for _, one := range r.runs {
		split := false
		for _, t := range one.tasks {
			s, c := t.step, t.Counts()
			switch {
			case s.Operator.ID != id || s.Role == stream.Guard:
				continue
			case s.Role == stream.Part:
				split, c.Out = true, 0
			case split:
				c.In = 0
			}
			sum.In, sum.Out, sum.Late, sum.Bad = sum.In+c.In, sum.Out+c.Out, sum.Late+c.Late, sum.Bad+c.Bad
			sum.Outliers, sum.Repeats, sum.Evicted = sum.Outliers+c.Outliers, sum.Repeats+c.Repeats, sum.Evicted+c.Evicted
			if c.Reason != "" {
				sum.Reason = c.Reason
			}
		}
	}
	return sum
}

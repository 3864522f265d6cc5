package stream

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/operators"
)

// handOver lets what a step emits as its input falls silent reach the next, before that gives up too.
const handOver = time.Second

// flow is an operator's output: the streams that together make it.
type flow struct {
	edges []edge
	// signature leaves out on which nodes the publishers are.
	signature ID
	// source is the id of the source whose nodes the edges follow, or empty once they are merged.
	source string
	// union has no step yet, so that what follows it can move ahead.
	union *operators.Operator
	// held is how long the steps so far may keep a result back after their input fell silent.
	held time.Duration
}

type edge struct {
	from *Step
	port int
	// tag ends the keys of the copies along it.
	tag string
}

type expansion struct {
	query      *operators.Query
	binding    Binding
	publishers map[string][]string
	steps      []*Step
	flows      map[string]flow
}

// Expand returns the steps of one run of a valid query, each after its inputs.
// Publishers gives, by a source's id, the nodes on which its publishers are, in
// the order in which they appeared. A source that is pinned ignores it. A source
// with no node has no step yet, and nor have the stateless operators behind it.
func Expand(q *operators.Query, b Binding, publishers map[string][]string) []*Step {
	x := expansion{query: q, binding: b, publishers: publishers, flows: make(map[string]flow, len(q.Operators))}
	for i := range q.Operators {
		o := &q.Operators[i]
		f := x.expand(o, specOf(o))
		if f.union != nil && len(x.readers(o)) > 1 {
			f = x.merge(f)
		}
		x.flows[o.ID] = f
	}
	x.tie()
	x.spreadMarks()
	return x.steps
}

func (x *expansion) expand(o *operators.Operator, p *spec) flow {
	signature := x.sign(o, p)
	if p.kind == sourceKind {
		return x.source(o, p, signature)
	}
	if len(o.In) == 1 {
		in := x.flows[o.In[0]]
		ahead := in.union != nil && isFree(o)
		alongside := in.source != "" && o.Node == "" && (o.With == "" || o.With == in.source)
		switch {
		case p.kind == filterKind && ahead, (p.kind == filterKind || p.kind == mapKind) && alongside:
			return x.copies(o, p, in, Copy, signature)
		case p.splits() && ahead:
			return x.split(o, p, in, 0, signature)
		case p.splits() && in.source != "" && len(in.edges) > 0 && x.pinOf(x.query.Operator(in.source)) == "":
			if o.Node != "" || o.With != "" && o.With != in.source {
				return x.split(o, p, in, 0, signature.at(int64(Part)))
			}
			return x.split(o, p, in, 1, signature.with(in.edges[0].from.Signature))
		}
	}
	in := x.gather(o, p)
	switch {
	case p.kind == unionKind && isFree(o) && len(o.QoS) == 0 && o.Require.IsZero() && len(o.Apart) == 0:
		in.union, in.signature = o, signature
		return in
	case p.kind == sinkKind:
		in = x.guard(o, in, signature)
	}
	return x.whole(o, p, in, signature)
}

// split aggregates each edge in a part, but for the first few: the merge is drawn to those, and does their work.
// An edge never changes sides as publishers appear, since a new part could not tell what the merge has taken.
func (x *expansion) split(o *operators.Operator, p *spec, in flow, direct int, signature ID) flow {
	first := in.edges[:direct]
	in.edges = in.edges[direct:]
	parts := x.copies(o, p, in, Part, x.sign(o, p).at(int64(Part)))
	if len(parts.edges) > 0 {
		parts.held += handOver
	}
	parts.edges = slices.Concat(first, parts.edges)
	return x.whole(o, p, x.merge(parts), signature)
}

// isFree reports whether the user has said nothing that a rewrite would make untrue.
func isFree(o *operators.Operator) bool { return o.Node == "" && o.With == "" && o.Rate == 0 }

func (x *expansion) readers(o *operators.Operator) (readers []*operators.Operator) {
	for i := range x.query.Operators {
		if reader := &x.query.Operators[i]; slices.Contains(reader.In, o.ID) {
			readers = append(readers, reader)
		}
	}
	return readers
}

// gather puts all that feeds an operator on its ports.
func (x *expansion) gather(o *operators.Operator, p *spec) (all flow) {
	for port, id := range o.In {
		in := x.merge(x.flows[id])
		x.flows[id], all.held = in, max(all.held, in.held)
		for _, e := range in.edges {
			if e.port = port; p.kind == unionKind {
				e.tag = "/" + id + e.tag
			}
			all.edges = append(all.edges, e)
		}
	}
	return all
}

// merge gives a waiting union its step.
func (x *expansion) merge(f flow) flow {
	if f.union == nil {
		return f
	}
	return x.whole(f.union, specOf(f.union), f, f.signature.at(int64(Whole)))
}

func (x *expansion) add(o *operators.Operator, p *spec, role Role, tag string, in []edge, signature ID) *Step {
	s := &Step{
		Key: o.ID + tag, Operator: o, Subject: x.binding.Fill(o.Param("subject")), Signature: signature,
		Stateless: p.kind == filterKind || p.kind == mapKind || p.kind == unionKind || p.kind == sinkKind,
		setup:     setup{spec: p, group: x.query.Offer(o.ID).Confidentiality, Role: role, ports: uint8(len(o.In))},
		query:     x.query, Inputs: make([]Input, len(in)),
	}
	for i, e := range in {
		s.Inputs[i] = Input{e.from.Key, e.port}
	}
	x.steps = append(x.steps, s)
	return s
}

func (x *expansion) whole(o *operators.Operator, p *spec, in flow, signature ID) flow {
	s := x.add(o, p, Whole, "", in.edges, signature)
	s.Node, s.idle = o.Node, in.held+x.patience(o, p)
	if p.hasTimeWindows() {
		in.held = s.idle + handOver
	}
	return flow{edges: []edge{{from: s}}, signature: signature, held: in.held}
}

func (x *expansion) source(o *operators.Operator, p *spec, signature ID) flow {
	nodes := x.publishers[o.ID]
	if pin := x.pinOf(o); pin != "" {
		nodes = []string{pin}
	}
	f := flow{signature: signature, source: o.ID}
	for _, node := range nodes {
		s := x.add(o, p, Copy, "@"+node, nil, signature.with(hashOf([]byte(node))))
		s.Node, s.idle, s.copies = node, x.patience(o, p), len(nodes)
		f.edges = append(f.edges, edge{from: s, tag: "@" + node})
	}
	return f
}

// copies puts a step on each edge of a flow.
func (x *expansion) copies(o *operators.Operator, p *spec, in flow, role Role, signature ID) flow {
	out := in
	out.edges, out.signature = slices.Clone(in.edges), signature
	for i, e := range in.edges {
		tag := e.tag
		if role == Part {
			tag = "#part" + tag
		}
		s := x.add(o, p, role, tag, []edge{{from: e.from}}, signature.with(e.from.Signature).at(int64(e.port)))
		s.idle, s.copies, out.edges[i].from = in.held+x.patience(o, p), len(in.edges), s
		if role == Copy && o.With != "" {
			s.With = o.With + e.tag
		}
	}
	return out
}

// guard repeats the every of a trigger that only filters and maps keep from a sink.
func (x *expansion) guard(sink *operators.Operator, in flow, signature ID) flow {
	o := x.query.Operator(sink.In[0])
	for o.Type == "filter" || o.Type == "map" {
		o = x.query.Operator(o.In[0])
	}
	p := specOf(o)
	if p.kind != triggerKind || p.every == 0 {
		return in
	}
	s := x.add(sink, p, Guard, "#guard", in.edges, signature.at(int64(Guard)))
	s.Node, s.With, s.idle = sink.Node, sink.ID, mergeIdle
	return flow{edges: []edge{{from: s}}}
}

// patience is the operator's own. A source or a union, which merge streams
// for the operators behind them, take the longest idle that those were given.
func (x *expansion) patience(o *operators.Operator, p *spec) time.Duration {
	if p.kind != sourceKind && p.kind != unionKind {
		return p.patience()
	}
	var longest time.Duration
	reached := []string{o.ID}
	for i := range x.query.Operators {
		later := &x.query.Operators[i]
		if slices.ContainsFunc(later.In, func(id string) bool { return slices.Contains(reached, id) }) {
			idle, _ := time.ParseDuration(later.Param("idle")) // 0 for none
			reached, longest = append(reached, later.ID), max(longest, idle)
		}
	}
	return cmp.Or(longest, p.patience())
}

// pinOf is the node of a source: its own, or that of an operator which its with ties it to.
func (x *expansion) pinOf(source *operators.Operator) string {
	if source.Node != "" || source.With == "" {
		return source.Node
	}
	end := func(o *operators.Operator) *operators.Operator {
		for o.With != "" {
			o = x.query.Operator(o.With)
		}
		return o
	}
	for i := range x.query.Operators {
		if o := &x.query.Operators[i]; o.Node != "" && end(o) == end(source) {
			return o.Node
		}
	}
	return ""
}

// tie points each with at the merge of its operator, or else at its first copy.
func (x *expansion) tie() {
	for _, s := range x.steps {
		if s.Role != Whole || s.Operator.With == "" {
			continue
		}
		for _, target := range x.steps {
			if target.Operator.ID == s.Operator.With && (target.Role == Whole || target.Role == Copy && s.With == "") {
				s.With = target.Key
			}
		}
	}
}

func (x *expansion) spreadMarks() {
	needed := map[string]MarkNeed{}
	for _, s := range slices.Backward(x.steps) {
		switch s.Marks = needed[s.Key]; {
		case s.spec.hasTimeWindows(), s.spec.idle > 0 && s.spec.counted, s.IsJoin() && s.idle < joinIdle:
			s.Marks = PromptMarks
		case s.IsJoin():
			s.Marks = max(s.Marks, LateMarks)
		}
		for _, in := range s.Inputs {
			needed[in.From] = max(needed[in.From], s.Marks)
		}
	}
}

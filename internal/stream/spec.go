package stream

import (
	"math"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/operators"
)

// kind is an operator's type. Snapshots hold these numbers.
type kind uint8

const (
	sourceKind kind = iota + 1
	sinkKind
	generateKind
	filterKind
	mapKind
	dropKind
	aggregateKind
	joinKind
	regressionKind
	triggerKind
	unionKind
	differenceKind
	sortKind
	topkKind
	moduleKind
)

var kinds = map[string]kind{
	"source": sourceKind, "sink": sinkKind, "generate": generateKind, "filter": filterKind, "map": mapKind,
	"drop": dropKind, "aggregate": aggregateKind, "join": joinKind, "regression": regressionKind,
	"trigger": triggerKind, "union": unionKind, "difference": differenceKind, "sort": sortKind, "topk": topkKind,
}

// spec is an operator's parameters, ready to run. Operators that have the same
// share one. Spans are in nanoseconds, unless counted is set.
type spec struct {
	kind                kind
	counted, descending bool
	// readsField is false for a count of all events.
	readsField bool
	// test is where or when, key is by or on, and value is body or value.
	test, key, value   *filter.Program
	fields             []assignment
	fn, field, command string
	// quantile, start and alarm are NaN where there is none.
	quantile, start, alarm                float64
	window, step, within, every, lateness int64
	// n is one-in or k.
	n int64
	// idle is 0 unless it was given.
	idle time.Duration
	// params are those of an added type.
	params []byte
	// digest is the same however the values were spelt.
	digest ID
}

type assignment struct {
	name  string
	value *filter.Program
}

// shared holds values by their text, for as long as something else does.
type shared[T spec | filter.Program] struct {
	mu     sync.Mutex
	byText map[string]weak.Pointer[T]
}

var (
	specs    shared[spec]
	programs shared[filter.Program]
)

func (s *shared[T]) get(text string, build func() *T) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.byText[text].Value(); found != nil {
		return found
	}
	if s.byText == nil {
		s.byText = map[string]weak.Pointer[T]{}
	}
	built := build()
	s.byText[text] = weak.Make(built)
	runtime.AddCleanup(built, s.forget, text)
	return built
}

func (s *shared[T]) forget(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byText[text].Value() == nil {
		delete(s.byText, text)
	}
}

func specOf(o *operators.Operator) *spec {
	var text writer
	if d := o.Added(); d != nil {
		p := &spec{kind: moduleKind, quantile: math.NaN(), params: paramsOf(o)}
		text.text(d.Digest())
		text.bytes(p.params)
		p.digest = hashOf(text)
		return p
	}
	text.text(o.Type)
	for _, s := range o.Params {
		if s.Name != "subject" {
			text.text(s.Name)
			text.text(s.Value)
		}
	}
	return specs.get(string(text), func() *spec { return (&specReader{o: o}).read() })
}

// specReader reads the parameters of a valid operator, and notes each value for the digest.
type specReader struct {
	o    *operators.Operator
	seen writer
}

func (r *specReader) read() *spec {
	p := &spec{kind: kinds[r.o.Type], quantile: math.NaN()}
	r.seen.text(r.o.Type)
	p.test = r.program(r.o.Param("where") + r.o.Param("when"))
	p.key = r.program(r.o.Param("by") + r.o.Param("on"))
	p.value = r.program(r.o.Param("body") + r.o.Param("value"))
	p.fn, p.field, p.command = r.text("fn"), r.text("field"), r.text("command")
	p.descending = r.text("order") == "descending"
	p.start, p.alarm = r.number("start"), r.number("alarm")
	p.window, p.within, p.every, p.lateness = r.span("window"), r.span("within"), r.span("every"), r.span("lateness")
	p.n, p.idle = r.span("one-in")+r.span("k"), time.Duration(r.span("idle"))
	if p.step = r.span("step"); p.step == 0 {
		p.step = p.window
	}
	_, err := strconv.Atoi(r.o.Param("window"))
	p.counted, p.readsField = err == nil, p.fn != "count"
	for _, s := range r.o.Params {
		if name, ok := strings.CutPrefix(s.Name, "set."); ok {
			r.seen.text(name)
			p.fields = append(p.fields, assignment{name, r.program(s.Value)})
		}
		p.readsField = p.readsField || s.Name == "field"
	}
	if percent, err := strconv.ParseFloat(strings.TrimPrefix(p.fn, "p"), 64); err == nil {
		p.quantile = percent / 100
	} else if p.fn == "median" {
		p.quantile = 0.5
	}
	r.seen.flags(p.counted, p.readsField)
	p.digest = hashOf(r.seen)
	return p
}

func (r *specReader) text(name string) string {
	r.seen.text(r.o.Param(name))
	return r.o.Param(name)
}

func (r *specReader) number(name string) float64 {
	x, err := strconv.ParseFloat(r.o.Param(name), 64)
	if err != nil {
		x = math.NaN()
	}
	r.seen.float(x)
	return x
}

func (r *specReader) span(name string) int64 {
	n, err := strconv.ParseInt(r.o.Param(name), 10, 64)
	if err != nil {
		d, _ := time.ParseDuration(r.o.Param(name)) // 0 for none
		n = int64(d)
	}
	r.seen.int(n)
	return n
}

func (r *specReader) program(text string) *filter.Program {
	if r.seen.text(text); text == "" {
		return nil
	}
	return programs.get(text, func() *filter.Program {
		program, err := filter.Compile(text)
		if err != nil {
			panic("stream: the query was not checked: " + err.Error())
		}
		return program
	})
}

// keepsValues reports whether an aggregate needs every value, and not just their moments.
func (p *spec) keepsValues() bool { return !math.IsNaN(p.quantile) }

// hasTimeWindows reports whether it holds its results until a time has passed.
func (p *spec) hasTimeWindows() bool { return p.window > 0 && !p.counted && p.kind != regressionKind }

func (p *spec) splits() bool {
	return p.kind == aggregateKind && p.hasTimeWindows() && !p.keepsValues()
}

// How long a silent input is waited for, where the query does not say. The
// window is added so that a slow sensor's is not closed between two readings.
const (
	mergeIdle  = 10 * time.Second
	windowIdle = 5 * time.Second
	joinIdle   = time.Minute
)

func (p *spec) patience() time.Duration {
	switch {
	case p.idle > 0:
		return p.idle
	case p.kind == joinKind:
		return max(time.Duration(p.within+p.lateness), joinIdle)
	case p.hasTimeWindows():
		return max(time.Duration(p.window+p.lateness), windowIdle)
	}
	return mergeIdle
}

package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

const (
	maxQueries   = 1 << 17
	maxInstances = 1 << 17
	// maxPublisherNodes bounds the pairs of source and publishers' node in one instance.
	maxPublisherNodes = 1024
	// gatherFor lets the sightings of several sources make one plan.
	gatherFor = 50 * time.Millisecond
	// kinPatience is how long a submission waits to hear of other queries' publishers.
	kinPatience = 3 * time.Second
)

// homing is the node as the home of the queries that it took.
type homing struct {
	queries map[string]*query
	// ending holds the instances of stopped queries that some host may still run.
	ending map[instanceKey]*instance
	// hosts holds the other nodes that instances depend on.
	hosts map[string]*hostWatch
	waits map[uint64]*wait
	// served holds other nodes' requests that are under way, with no answer, or must not be done twice.
	served map[callKey][]byte
	// consulted holds what other nodes have lately said that they are.
	consulted map[string]*consultation
	// planning counts the instances that are being placed.
	planning int
	graphs   graphCache
	// planned is the map as it was when the plans were last held against it, and mapAt when to look again.
	planned []placer.Link
	mapAt   time.Duration
}

// query is one that this node is the home of.
type query struct {
	// Engine.parsed reads the text.
	name, text string
	tokens     []string
	// reads and writes are its Subjects, and selfFed is set if it runs with no word of a publisher.
	reads, writes []string
	selfFed       bool
	watches       []uint64
	instances     map[stream.Binding]*instance
	// partial holds the sightings of sources that lack some of the tokens. Each feeds every instance that it fits.
	partial []*wire.Sighting
	// held keeps operators on the nodes that they were moved to by hand.
	held map[string]string
	// moving is the operator whose hold is being asked for, and so may not lapse.
	moving string
	// submission is set until it has been accepted.
	submission *submission
	note       string
	// user submitted it at sinceAt. If it has stopped by itself, ended says why, and sinceAt when.
	user, ended string
	sinceAt     time.Duration
	// life is nil unless it is to stop by itself, or has.
	life *life
}

// submission holds back the plans of its queries until all of them are prepared.
type submission struct {
	queries  []*query
	awaited  int
	prepared []func()
	failed   bool
	fail     func(error)
}

func refusal(code api.Code, format string, values ...string) error {
	arguments := make([]any, len(values))
	for i, v := range values {
		arguments[i] = v
	}
	return &api.Error{Code: code, Message: fmt.Sprintf(format, arguments...)}
}

func textOf(q *operators.Query) string {
	text, _ := q.MarshalJSON() // it holds only strings and finite numbers
	return string(text)
}

// Submit starts all of some queries or none, and calls done once they run. One that runs already is left as it is.
// The user is the login that submits them, if any.
func (e *Engine) Submit(now time.Duration, user string, queries []*operators.Query, done func(api.QuerySubmitReply, error)) {
	defer e.begin(now)()
	s := new(submission)
	s.fail = func(err error) {
		if !s.failed {
			s.failed = true
			for _, q := range s.queries {
				e.stop(q, nil)
			}
			done(api.QuerySubmitReply{}, err)
		}
	}
	for _, parsed := range queries {
		text, forbidden := textOf(parsed), e.checkTerms(parsed, user)
		if own := e.queries[parsed.Name]; own != nil && own.ended != "" && forbidden == nil {
			e.stop(own, nil)
		}
		switch own, homes := e.queries[parsed.Name], e.env.Homes(parsed.Name); {
		case forbidden != nil:
			s.fail(forbidden)
		case own != nil && own.text == text && own.submission == nil:
			continue
		case own != nil || len(homes) > 0:
			s.fail(refusal(api.CodeConflict, "a query named %q runs already, taken by node %s, or has stopped by itself and is still listed; stop it first, change it with `weir query set`, or choose another name",
				parsed.Name, append(homes, e.config.Name)[0]))
		case len(e.queries) >= maxQueries:
			s.fail(refusal(api.CodeLimit, "this node has taken %s queries; stop some, use a template, or submit at another node", fmt.Sprint(maxQueries)))
		case guaranteed(parsed) && !e.config.Stored:
			s.fail(refusal(api.CodeUnsupported, "the query %q has a delivery guarantee, and this node has no store; start it with --store DIR", parsed.Name))
		default:
			q := e.addQuery(parsed, text)
			q.user, q.submission, s.queries = user, s, append(s.queries, q)
			if err := e.announce(q); err != nil {
				s.fail(&api.Error{Code: api.CodeLimit, Message: err.Error()})
			}
		}
		if s.failed {
			return
		}
	}
	e.tryOut(s, func() {
		e.askKin(s.queries, func() { e.placeSubmission(s, func() { done(e.submitted(queries), nil) }) })
	})
}

// checkTerms refuses a query that breaks a restriction wherever it runs.
func (e *Engine) checkTerms(parsed *operators.Query, user string) error {
	if parsed.Domain != "" && !slices.ContainsFunc(e.config.Restrictions.Domains, func(d operators.Domain) bool { return d.Name == parsed.Domain }) {
		return refusal(api.CodeBadRequest, "the query %q names the domain %q, which is not among the restrictions of node %s; correct it, or submit at a node that has it",
			parsed.Name, parsed.Domain, e.config.Name)
	}
	terms, _ := e.termsOf(parsed, user)
	if err := terms.Check(); err != nil {
		return refusal(api.CodeBadRequest, "the query %q breaks a restriction: %s", parsed.Name, err.Error())
	}
	return nil
}

func (e *Engine) addQuery(parsed *operators.Query, text string) *query {
	q := &query{name: strings.Clone(parsed.Name), text: text, tokens: stream.Tokens(parsed), instances: map[stream.Binding]*instance{}, sinceAt: e.now}
	q.reads, q.writes = Subjects(parsed)
	q.selfFed = slices.ContainsFunc(parsed.Operators, func(o operators.Operator) bool {
		return o.Type == "generate" || o.Type == "source" && o.Node != ""
	})
	e.parsings.add(text, parsed)
	if e.queries[q.name] = q; len(q.tokens) == 0 {
		e.addInstance(q, "")
	}
	return q
}

func (e *Engine) announce(q *query) error {
	for _, id := range q.watches {
		e.env.Withdraw(id)
	}
	var watches []Watch
	parsed := e.parsed(q)
	kept, draw := guaranteed(parsed), e.config.Rand.IntN(1e5)
	for i := range parsed.Operators {
		if o := &parsed.Operators[i]; o.Type == "source" && q.ended == "" {
			pattern := q.reads[slices.Index(q.reads, stream.Pattern(o.Param("subject")))] // shares its bytes
			watches = append(watches, Watch{Query: q.name, Pattern: pattern, Terms: termsOf(o, kept, draw)})
		}
	}
	if q.watches = nil; len(watches) == 0 {
		watches = []Watch{{Query: q.name}}
	}
	for _, w := range watches {
		id, err := e.env.Announce(w)
		if err != nil {
			return err
		}
		q.watches = append(q.watches, id)
	}
	return nil
}

func (e *Engine) placeSubmission(s *submission, done func()) {
	running := 1
	step := func(err error) {
		if err != nil {
			s.fail(err)
		} else if running--; running == 0 && !s.failed {
			e.acceptSubmission(s, done)
		}
	}
	s.awaited = 1
	for _, q := range s.queries {
		for _, binding := range sortedKeys(q.instances) {
			if in := q.instances[binding]; !s.failed && in.placeable() {
				running, s.awaited, in.gate = running+1, s.awaited+1, s
				e.replan(in, needed, step)
			}
		}
	}
	s.arrive(nil)
	step(nil)
}

// arrive has commit called once every plan has been prepared. It may be nil.
func (s *submission) arrive(commit func()) {
	if commit != nil {
		s.prepared = append(s.prepared, commit)
	}
	if s.awaited--; s.awaited == 0 && !s.failed {
		for _, commit := range s.prepared {
			commit()
		}
	}
}

func (e *Engine) acceptSubmission(s *submission, done func()) {
	var records []Record
	for _, q := range s.queries {
		if e.queries[q.name] != q {
			continue
		}
		q.submission, records = nil, append(records, e.queryRecord(q))
		e.watchLife(q)
		for _, binding := range sortedKeys(q.instances) {
			if in := q.instances[binding]; in.again != nothing || !in.standing.exists() {
				e.replanSoon(in, needed, gatherFor)
			}
		}
	}
	e.env.Save(records, e.resume(func(err error) {
		if err == nil {
			err = e.env.WhenKnown(func(now time.Duration) {
				defer e.begin(now)()
				done()
			})
		}
		if err != nil {
			s.fail(&api.Error{Code: api.CodeUnavailable, Message: err.Error()})
		}
	}))
}

func (e *Engine) submitted(queries []*operators.Query) (reply api.QuerySubmitReply) {
	for _, parsed := range queries {
		if q := e.queries[parsed.Name]; q != nil {
			reply.Queries = append(reply.Queries, e.summary(q))
		}
	}
	return reply
}

// stop calls done, unless it is nil, once the hosts that can be reached have stopped.
func (e *Engine) stop(q *query, done func()) {
	if e.queries[q.name] != q {
		return
	}
	delete(e.queries, q.name)
	for _, id := range q.watches {
		e.env.Withdraw(id)
	}
	e.forgetLife(q)
	e.env.Save([]Record{{Key: queryKey(q.name)}}, nil)
	e.endInstances(q, done)
}

func (e *Engine) endInstances(q *query, done func()) {
	running := 1
	step := func(error) {
		if running--; running == 0 && done != nil {
			e.env.Save(nil, e.resume(func(error) { done() }))
		}
	}
	for _, binding := range sortedKeys(q.instances) {
		running++
		e.end(q.instances[binding], step)
	}
	clear(q.instances)
	step(nil)
}

// change has every instance follow a change to its query.
func (e *Engine) change(q *query, done func(error)) {
	e.env.Save([]Record{e.queryRecord(q)}, nil)
	var first error
	running := 1
	step := func(err error) {
		if first == nil {
			first = err
		}
		if running--; running == 0 {
			done(first)
		}
	}
	for _, binding := range sortedKeys(q.instances) {
		if in := q.instances[binding]; in.placeable() {
			running++
			e.replan(in, needed, step)
		}
	}
	step(nil)
}

func (e *Engine) set(q *query, changes []string, done func(error)) {
	before := e.parsed(q)
	parsed := before
	for _, change := range changes {
		var err error
		if parsed, err = parsed.Set(change); err != nil {
			done(&api.Error{Code: api.CodeBadRequest, Message: err.Error()})
			return
		}
	}
	for _, o := range parsed.Operators {
		if old := before.Operator(o.ID); o.Param("subject") != old.Param("subject") || o.Node != old.Node && o.Type == "source" || guaranteed(parsed) != guaranteed(before) {
			done(refusal(api.CodeBadRequest, "a running query keeps its subjects, its sources' nodes and its guarantee; stop %q, and submit it anew", q.name))
			return
		}
	}
	if err := e.checkTerms(parsed, q.user); err != nil {
		done(err)
		return
	}
	old, text := q.text, textOf(parsed)
	q.text = text
	e.change(q, func(err error) {
		if err != nil && q.text == text && e.queries[q.name] == q {
			q.text = old
			e.change(q, func(error) {})
		}
		done(err)
	})
}

func (e *Engine) move(q *query, operator, node string, done func(error)) {
	parsed := e.parsed(q)
	o := parsed.Operator(operator)
	switch {
	case o == nil:
		done(refusal(api.CodeBadRequest, "the query %q has no operator %.80q; `weir query show` lists them", q.name, operator))
		return
	case o.Node != "" || o.With != "" || o.Type == "source" || o.Type == "sink":
		done(refusal(api.CodeBadRequest, "operator %s is a source, a sink or pinned, so it does not move; change the query", operator))
		return
	case node != "" && !runsWhole(parsed, o):
		done(refusal(api.CodeBadRequest, "operator %s runs beside each of its inputs, so it does not move; give it a node in the query", operator))
		return
	}
	old := q.held[operator]
	hold := func(node string) {
		if q.held == nil {
			q.held = map[string]string{}
		}
		if q.held[operator] = node; node == "" {
			delete(q.held, operator)
		}
	}
	hold(node)
	q.moving = operator
	e.change(q, func(err error) {
		if q.moving == operator {
			q.moving = ""
		}
		if err != nil && e.queries[q.name] == q {
			hold(old)
			e.change(q, func(error) {})
		}
		done(err)
	})
}

// runsWhole is false for an operator that is copied for each publishers' node, or has no step of its own.
func runsWhole(q *operators.Query, o *operators.Operator) bool {
	publishers := map[string][]string{}
	for _, other := range q.Operators {
		publishers[other.ID] = []string{"anywhere"}
	}
	return slices.ContainsFunc(stream.Expand(q, "", publishers), func(s *stream.Step) bool { return s.Operator.ID == o.ID && s.Role == stream.Whole })
}

func (e *Engine) hearAsHome(from string, m *wire.EngineMessage) {
	key := keyOf(m)
	q, in := e.queries[key.query], e.ending[key]
	if q != nil && q.instances[key.binding] != nil {
		in = q.instances[key.binding]
	}
	switch kind := m.Kind.(type) {
	case *wire.EngineMessage_Sighting:
		if q != nil && q.ended == "" && kind.Sighting != nil {
			e.sighted(q, &wire.Sighting{Source: kind.Sighting.Source, Groups: kind.Sighting.Groups, Node: from, Binding: m.Binding, Covered: kind.Sighting.Covered})
		}
	case *wire.EngineMessage_Running:
		if in != nil {
			e.running(in, from, m.Epoch)
		}
	case *wire.EngineMessage_Reports:
		if m.Serial != 0 {
			e.receiveAnswer(from, m)
		} else if in != nil {
			e.noteRates(in, from, kind.Reports)
		}
	case *wire.EngineMessage_Health:
		if in != nil && in.query != nil && m.Epoch == in.epoch {
			e.takeHealth(in, from, kind.Health)
		}
	case *wire.EngineMessage_Lacking:
		if in != nil {
			e.remind(in, kind.Lacking)
		}
	case *wire.EngineMessage_Check:
		e.answerCheck(in, from, m)
	}
}

var errStopped = errors.New("the query has been stopped")

// sighted takes word of a source's publishers.
func (e *Engine) sighted(q *query, s *wire.Sighting) {
	o, binding := e.parsed(q).Operator(s.Source), stream.Binding(s.Binding)
	if o == nil || o.Type != "source" || len(s.Groups) > maxGroups || len(binding) > maxBindingBytes {
		return
	}
	if binding.Complete(q.tokens) {
		if !wellFormed(binding, q.tokens) {
			return
		}
		in := q.instances[binding]
		if in == nil && e.status.Instances >= maxInstances {
			q.note = fmt.Sprintf("its home runs %d instances, and takes no more", maxInstances)
			return
		} else if in == nil {
			in = e.addInstance(q, binding)
		}
		e.feed(in, s)
		return
	}
	i := slices.IndexFunc(q.partial, func(old *wire.Sighting) bool {
		return old.Source == s.Source && old.Node == s.Node && old.Binding == s.Binding
	})
	if i < 0 && len(q.partial) < maxPublisherNodes {
		q.partial = append(q.partial, s)
		e.env.Save([]Record{e.queryRecord(q)}, nil)
	}
	for _, whole := range sortedKeys(q.instances) {
		if whole.Covers(binding) {
			e.feed(q.instances[whole], s)
		}
	}
}

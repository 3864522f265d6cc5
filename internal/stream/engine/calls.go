package engine

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// callPatience outlasts all that a home waits for.
	callPatience = 70 * time.Second
	listPatience = 10 * time.Second
	// maxListed keeps a list within one reply, and maxWaits bounds the requests under way.
	maxListed = 2000
	maxWaits  = 1 << 18
)

// Show describes a query of any home.
func (e *Engine) Show(now time.Duration, r api.QueryRequest, done func(api.Query, error)) {
	defer e.begin(now)()
	call(e, r.Name, api.SubjectQueryShow, r, done)
}

// Stop ends a query of any home.
func (e *Engine) Stop(now time.Duration, r api.QueryRequest, done func(api.QuerySummary, error)) {
	defer e.begin(now)()
	call(e, r.Name, api.SubjectQueryStop, r, done)
}

// Set changes parameters of a query of any home.
func (e *Engine) Set(now time.Duration, r api.QuerySetRequest, done func(api.QuerySummary, error)) {
	defer e.begin(now)()
	call(e, r.Name, api.SubjectQuerySet, r, done)
}

// Move holds an operator of a query of any home on a node.
func (e *Engine) Move(now time.Duration, r api.QueryMoveRequest, done func(api.QuerySummary, error)) {
	defer e.begin(now)()
	call(e, r.Name, api.SubjectQueryMove, r, done)
}

type request interface {
	api.QueryRequest | api.QuerySetRequest | api.QueryMoveRequest
}

type reply interface {
	api.Query | api.QuerySummary | api.QueryList
}

func callMessage(subject string, body []byte) *wire.EngineMessage {
	return &wire.EngineMessage{Kind: &wire.EngineMessage_Call{Call: &wire.QueryCall{Subject: subject, Body: body}}}
}

func read[Reply reply](m *wire.EngineMessage) (r Reply, err error) {
	if refused := api.Refusal(m.GetAnswer().GetBody()); refused != nil {
		return r, refused
	}
	return r, json.Unmarshal(m.GetAnswer().GetBody(), &r)
}

func noSuchQuery(name string) error {
	return refusal(api.CodeNotFound, "no query is named %.80q; `weir query ls` lists those that run", name)
}

func call[Request request, Reply reply](e *Engine, name, subject string, r Request, done func(Reply, error)) {
	var answer Reply
	homes := e.env.Homes(name)
	if e.queries[name] != nil {
		homes = []string{e.config.Name}
	}
	switch {
	case name == "" || len(homes) == 0:
		done(answer, noSuchQuery(name))
		return
	case len(e.waits) >= maxWaits:
		done(answer, refusal(api.CodeLimit, "too many requests about queries are under way; try again shortly"))
		return
	}
	body, _ := json.Marshal(r) // it holds only strings
	err := refusal(api.CodeUnavailable, "the query %q was taken by node %s, which does not answer; it runs on, and can be managed again once that node is back", name, homes[0])
	e.ask(map[string]*wire.EngineMessage{homes[0]: callMessage(subject, body)}, callPatience,
		func(_ string, m *wire.EngineMessage) { answer, err = read[Reply](m) }, func([]string) { done(answer, err) })
}

// List gathers the queries of all homes.
func (e *Engine) List(now time.Duration, done func(api.QueryList, error)) {
	defer e.begin(now)()
	questions, all := map[string]*wire.EngineMessage{}, api.QueryList{Queries: []api.QuerySummary{}}
	for _, home := range e.env.Homes("") {
		questions[home] = callMessage(api.SubjectQueryList, nil)
	}
	e.ask(questions, listPatience, func(_ string, m *wire.EngineMessage) {
		if list, err := read[api.QueryList](m); err == nil {
			all.Queries = append(all.Queries, list.Queries...)
			slices.SortFunc(all.Queries, func(a, b api.QuerySummary) int { return strings.Compare(a.Name, b.Name) })
			all.Omitted, all.Queries = all.Omitted+list.Omitted+max(len(all.Queries)-maxListed, 0), all.Queries[:min(len(all.Queries), maxListed)]
		}
	}, func(silent []string) {
		all.Unreached = silent
		done(all, nil)
	})
}

type callKey struct {
	from   string
	serial uint64
}

// serveCall does a request once, however often it comes.
func (e *Engine) serveCall(from string, m *wire.EngineMessage, c *wire.QueryCall) {
	key := callKey{from, m.Serial}
	send := func(body []byte) {
		e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Answer{Answer: &wire.QueryReturn{Body: body}}})
	}
	if body, known := e.served[key]; known || len(e.served) >= maxWaits {
		if body != nil {
			send(body)
		}
		return
	}
	e.served[key] = nil
	answer := func(body []byte, err error) {
		if err != nil {
			refused, ok := errors.AsType[*api.Error](err)
			if !ok {
				refused = &api.Error{Code: api.CodeUnavailable, Message: err.Error()}
			}
			body, _ = json.Marshal(refused) // it holds only strings
		}
		if send(body); from == e.config.Name || c.GetSubject() != api.SubjectQueryStop {
			delete(e.served, key) // the others are safe to repeat
			return
		}
		e.served[key] = body
		e.later(callPatience, func() { delete(e.served, key) })
	}
	if c.GetSubject() == api.SubjectQueryList {
		answer(json.Marshal(e.ownList()))
	} else {
		e.serveQuery(from, c, answer)
	}
}

func (e *Engine) serveQuery(from string, c *wire.QueryCall, answer func([]byte, error)) {
	var r struct {
		api.QueryMoveRequest
		Set []string `json:"set"`
	}
	err := json.Unmarshal(c.GetBody(), &r)
	q := e.queries[r.Name]
	if err != nil || q == nil || q.submission != nil {
		answer(nil, noSuchQuery(r.Name))
		return
	}
	for _, in := range q.instances {
		if i := slices.IndexFunc(in.groups, func(within string) bool { return !e.env.Reads(from, within) }); i >= 0 {
			answer(nil, refusal(api.CodeForbidden, "the query %q reads events that are kept within group %s; ask at a node of that group", q.name, in.groups[i]))
			return
		}
	}
	summarise := func(err error) {
		if err != nil {
			answer(nil, err)
		} else {
			answer(json.Marshal(e.summary(q)))
		}
	}
	if q.ended != "" && c.Subject != api.SubjectQueryShow && c.Subject != api.SubjectQueryStop {
		answer(nil, refusal(api.CodeBadRequest, "the query %q has stopped: %s; submit it again", q.name, q.ended))
		return
	}
	switch c.Subject {
	case api.SubjectQueryShow:
		e.show(q, func(shown api.Query) { answer(json.Marshal(shown)) })
	case api.SubjectQueryStop:
		summary := e.summary(q)
		summary.State = api.QueryStopped
		e.stop(q, func() { answer(json.Marshal(summary)) })
	case api.SubjectQuerySet:
		e.set(q, r.Set, summarise)
	case api.SubjectQueryMove:
		e.move(q, r.Operator, r.Node, summarise)
	default:
		answer(nil, refusal(api.CodeUnsupported, "node %s, which took the query, cannot do that; upgrade it", e.config.Name))
	}
}

func (e *Engine) ownList() (list api.QueryList) {
	for _, name := range sortedKeys(e.queries) {
		if q := e.queries[name]; len(list.Queries) == maxListed {
			list.Omitted++
		} else if q.submission == nil {
			list.Queries = append(list.Queries, e.summary(q))
		}
	}
	return list
}

package broker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

const (
	defaultFlushWait = 5 * time.Second
	maxFlushWait     = time.Minute
)

// serve answers a request under $WEIR.API, in this turn or a later one.
func (c *core) serve(name string, from asker, body []byte) {
	receipt, isAck := strings.CutPrefix(name, api.AckPrefix)
	if !from.canBeTold() && !isAck && name != api.SubjectAck && name != api.SubjectLoad {
		return // there is nobody to tell
	}
	if (name == api.SubjectQuery || strings.HasPrefix(name, api.SubjectQuery+".")) && from.user != nil && !from.user.Queries {
		c.fail(from, fmt.Errorf("%w: the user %q may not manage queries; log in as another, or give it queries: true in the node's users", access.ErrForbidden, from.user.Name))
		return
	}
	var err error
	switch name {
	case api.AckPrefix + receipt:
		err = c.serveAck(api.AckRequest{Receipts: []string{receipt}}, from)
	case api.SubjectAck:
		err = handle(body, from, c.serveAck)
	case api.SubjectRevoke:
		err = handle(body, from, c.serveRevoke)
	case api.SubjectTopics:
		c.serveTopics(from)
	case api.SubjectRefusals:
		err = handle(body, from, c.serveRefusals)
	case api.SubjectSubList:
		answer(c, from, api.DurableList{Subscriptions: from.visibleDurables(c.mesh.Durables(c.now))})
	case api.SubjectSubRemove:
		err = handle(body, from, c.serveRemove)
	case api.SubjectLoad:
		err = handle(body, from, c.serveLoad)
	case api.SubjectPools:
		answer(c, from, api.PoolList{Node: c.name, Pools: from.visiblePools(c.mesh.Pools(c.now))})
	case api.SubjectStatus:
		answer(c, from, c.statusFor(from.room))
	case api.SubjectSub:
		err = handle(body, from, c.serveSub)
	case api.SubjectFlush:
		err = handle(body, from, c.serveFlush)
	case api.SubjectWhy:
		err = handle(body, from, c.serveWhy)
	case api.SubjectTrace:
		err = handle(body, from, c.serveTrace)
	case api.SubjectQuerySubmit:
		err = handle(body, from, c.serveQuerySubmit)
	case api.SubjectQueryList:
		c.serveQueryList(from)
	case api.SubjectQueryShow:
		err = handle(body, from, c.serveQueryShow)
	case api.SubjectQueryStop:
		err = handle(body, from, c.serveQueryStop)
	case api.SubjectQuerySet:
		err = handle(body, from, c.serveQuerySet)
	case api.SubjectQueryMove:
		err = handle(body, from, c.serveQueryMove)
	case api.SubjectOperatorsList, api.SubjectOperatorsAdd, api.SubjectOperatorsUpload, api.SubjectOperatorsRemove:
		err = c.serveOperators(name, from, body)
	case api.SubjectConsoleSession:
		answer(c, from, api.Session{Node: c.name, User: from.login(), Queries: from.managesQueries()})
	case api.SubjectConsoleMap:
		c.serveConsoleMap(from)
	case api.SubjectConsoleSubjects:
		answer(c, from, c.mesh.Subjects(c.now, from.mayRead))
	case api.SubjectConsoleSubscriptions:
		answer(c, from, c.mesh.Subscriptions(c.now, from.maySeeSubscription))
	case api.SubjectConsoleCheck:
		err = handle(body, from, c.serveConsoleCheck)
	default:
		err = fmt.Errorf("this node has no %s; %w", name, errNoSuchRequest)
	}
	if err != nil {
		c.fail(from, err)
	}
}

var errNoSuchRequest = errors.New("docs/api.md lists what it answers")

func codeOf(err error) api.Code {
	if coded, ok := errors.AsType[*api.Error](err); ok {
		return coded.Code
	}
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(access.ErrForbidden):
		return api.CodeForbidden
	case is(store.ErrFull):
		return api.CodeFull
	case is(errDraining, mesh.ErrNoAnswer, store.ErrFailed):
		return api.CodeUnavailable
	case is(errOversized, errRate, errOverloaded, errTooMany, errLargeAnswer, mesh.ErrBusy, mesh.ErrTooManySubscriptions, errOversizedKept, store.ErrBusy, store.ErrTooManyQueues):
		return api.CodeLimit
	case is(errNoSuchRequest, qos.ErrUnsupported, mesh.ErrNoStore):
		return api.CodeUnsupported
	case is(mesh.ErrNoSuchName):
		return api.CodeNotFound
	}
	return api.CodeBadRequest
}

// handle refuses a field that it does not know: a requirement must never be ignored.
func handle[Request any](body []byte, from asker, serve func(Request, asker) error) error {
	var request Request
	if len(bytes.TrimSpace(body)) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			return fmt.Errorf("the request cannot be read: %.200s; send a JSON object as in docs/api.md", strings.TrimPrefix(err.Error(), "json: "))
		}
	}
	return serve(request, from)
}

func (c *core) serveSub(r api.SubRequest, from asker) error {
	s, err := subscriptionOf(r)
	switch {
	case err != nil:
		return err
	case c.draining:
		return errDraining
	case staysLocal(r.Subject):
		return fmt.Errorf("the subject %q is NATS's or the node's own; use an ordinary NATS subscription for it", r.Subject)
	case subject.CheckLiteral(r.Deliver) != nil || !from.listens(r.Deliver):
		return fmt.Errorf("nobody has subscribed to the deliver subject %.80q; subscribe to an inbox without wildcards first, and name it in deliver", r.Deliver)
	}
	if err := cmp.Or(from.checkSubscription(s), from.checkNamed("deliver", r.Deliver)); err != nil {
		return err
	}
	if r.Advise != "" {
		if err := from.checkNamed("advise", r.Advise); err != nil {
			return err
		}
		s.Advise = func(v api.Verdict) {
			if from.maySeeVerdict(r.Subject, v) {
				answer(c, asker{from.room, r.Advise}, v)
			}
		}
	}
	c.endPrivate(from.room, r.Deliver)
	if err := c.checkRoomFor(from.room, s.Name); err != nil {
		return err
	}
	if s.Durable() {
		return c.attach(s, r, from)
	}
	if r.Window != 0 || len(r.Processed) > 0 {
		return errors.New("window and processed are for a durable subscription; give a name and require a delivery guarantee, or leave them out")
	}
	id, err := c.mesh.Subscribe(c.now, 0, s)
	if err != nil {
		return c.hideClash(from.room, s.Name, err)
	}
	c.addPrivate(from.room, id, r.Deliver, s)
	if err = c.mesh.WhenKnown(c.now, func() { answer(c, from, api.SubReply{OK: true, Node: c.name}) }); err != nil {
		c.endPrivate(from.room, r.Deliver)
	}
	return err
}

func subscriptionOf(r api.SubRequest) (mesh.Subscription, error) {
	need, err := mesh.ReadRequirement(r.Require)
	err = cmp.Or(subject.CheckPattern(r.Subject), err)
	if err == nil && need.Where != "" {
		_, err = filter.CompileCondition(need.Where)
	}
	if err == nil && r.Name != "" {
		err = identity.CheckName(r.Name)
	}
	if err == nil && r.Advise != "" {
		if err = subject.CheckLiteral(r.Advise); err != nil {
			err = fmt.Errorf("advise: %w", err)
		}
	}
	return mesh.Subscription{Subject: r.Subject, Private: true, Name: r.Name, Need: need}, err
}

func (c *core) serveWhy(r api.WhyRequest, from asker) error {
	if err := identity.CheckName(r.Name); err != nil {
		return err
	}
	if why, ok := c.whyAdapter(r); ok {
		answerer[api.WhyReply](c, from)(from.visibleWhy(r.Name, why, nil))
		return nil
	}
	c.mesh.WhyAt(c.now, r.Node, r.Name, func(why api.WhyReply, err error) {
		from.hidePool(why.Pool)
		answerer[api.WhyReply](c, from)(from.visibleWhy(r.Name, why, err))
	})
	return nil
}

func (c *core) serveFlush(r api.FlushRequest, from asker) error {
	wait, err := optionalDuration("wait", r.Wait, defaultFlushWait)
	switch {
	case err != nil:
		return err
	case c.draining:
		return errDraining
	case len(r.Subjects) > api.MaxFlushSubjects:
		return fmt.Errorf("the request names %d subjects; send at most %d at a time", len(r.Subjects), api.MaxFlushSubjects)
	case r.Priority != nil && (*r.Priority < qos.MinPriority || *r.Priority > qos.MaxPriority):
		return fmt.Errorf("priority is %d; give a whole number from 0 to 9", *r.Priority)
	}
	lanes := make([]mesh.Lane, len(r.Subjects))
	for i, name := range r.Subjects {
		s := c.intake.lookUp([]byte(name))
		if s.err != nil {
			return s.err
		}
		if from.user != nil && !isInbox(name) && !from.mayPublish(name) {
			return from.checkPublish(name)
		}
		lanes[i] = mesh.Lane{Subject: s.name, Publisher: event.PublisherOf([]byte(r.Source)), Priority: s.topic.offer.Priority}
		if r.Priority != nil {
			lanes[i].Priority = min(*r.Priority, s.topic.mostPriority)
		}
	}
	refusals := from.refusals.count
	c.whenKept(func() {
		if len(lanes) == 0 {
			answer(c, from, api.FlushReply{OK: true, Drained: true, Refusals: refusals})
		} else if err := c.mesh.WhenDrained(c.now, lanes, min(wait, maxFlushWait), func(drained bool) {
			answer(c, from, api.FlushReply{OK: true, Drained: drained, Refusals: refusals})
		}); err != nil {
			c.fail(from, err)
		}
	})
	return nil
}

func (c *core) serveTrace(r api.TraceRequest, from asker) error {
	since, err := optionalDuration("since", r.Since, 0)
	if err = errors.Join(subject.CheckPattern(r.Subject), err); err != nil {
		return err
	}
	if from.user != nil && !access.Subjects(from.user.Subscribe).HasSome(r.Subject) {
		return from.cannotSubscribe(r.Subject)
	}
	return c.mesh.Trace(c.now, c.wall(), r.Subject, since, func(found api.TraceReply) {
		found.Events = slices.DeleteFunc(found.Events, func(e api.TracedEvent) bool { return !from.mayRead(e.Subject) })
		for len(toJSON(found)) > api.MaxDataBytes && len(found.Events) > 0 {
			found.Events = found.Events[(len(found.Events)+3)/4:]
		}
		answer(c, from, found)
	})
}

func optionalDuration(field, text string, otherwise time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s is %.40q; give a positive duration such as 30s", field, text)
	}
	return d, nil
}

var errLargeAnswer = errors.New("the answer is too large for one message")

func answer[Reply any](c *core, to asker, value Reply) {
	if c.tell(to.room, leaf.Message{Subject: to.reply, Body: toJSON(value)}) == drop.Oversized {
		c.fail(to, errLargeAnswer)
	}
}

// answerer answers with a value or an error, if there is anybody to tell.
func answerer[Reply any](c *core, to asker) func(Reply, error) {
	return func(value Reply, err error) {
		if err != nil {
			c.fail(to, err)
		} else if to.canBeTold() {
			answer(c, to, value)
		}
	}
}

// fail tells the sender of a request or an event why it was refused, if it gave a reply subject.
func (c *core) fail(to asker, err error) {
	if to.canBeTold() {
		c.tell(to.room, leaf.Message{Subject: to.reply, Body: toJSON(api.Error{Message: err.Error(), Code: codeOf(err), Permanent: isPermanent(err)})})
	}
}

func isPermanent(err error) bool {
	return errors.Is(err, errOversized) || errors.Is(err, errOversizedKept)
}

func toJSON[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		return toJSON(api.Error{Message: err.Error(), Code: api.CodeUnavailable}) // a time beyond the year 9999
	}
	return text
}

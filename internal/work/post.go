package work

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/pool"
)

const (
	// maxUnposted finished jobs may wait to be published. Then the pool waits.
	maxUnposted = 64
	resendPause = 500 * time.Millisecond
	// flushEvery is how soon a refusal of an event with no guarantee is learned of.
	flushEvery = time.Second
)

// post publishes what becomes of jobs, in the order in which they end, and then acknowledges them.
type post struct {
	*Config
	conn     *nodeconn.Conn
	poolName string
	warn     func(kind, text string)
	// ctx ends all waiting for the node.
	ctx context.Context

	finished chan *task
	running  sync.WaitGroup
	unsent   atomic.Uint64
	// unflushed is set once an event with no guarantee has been published.
	unflushed atomic.Bool
}

func (p *post) run() {
	flush := time.NewTicker(flushEvery)
	defer flush.Stop()
	for {
		select {
		case t, ok := <-p.finished:
			if !ok {
				return
			}
			p.conclude(t)
		case <-flush.C:
			p.running.Go(p.flush)
		}
	}
}

// close returns once all has been published, or ctx has ended.
func (p *post) close() {
	close(p.finished)
	p.running.Wait()
	p.flush()
}

func (p *post) flush() {
	if !p.unflushed.Swap(false) {
		return
	}
	if _, err := p.conn.Flush(p.ctx, api.FlushRequest{}); err != nil {
		p.unsent.Add(1)
		p.warn("flush", "some answers may not have been published: "+err.Error())
	}
}

func (p *post) conclude(t *task) {
	defer t.endSpan(p.poolName)
	var reply, result *sending
	switch {
	case t.outcome == pool.Stopped && t.job.Kept:
		return
	case t.outcome == pool.Done:
		if t.replyTo != "" {
			reply = p.send(p.answerLetter(t, t.replyTo))
		}
		if p.Out != "" && len(t.answer) > 0 {
			result = p.send(p.answerLetter(t, p.fill(p.Out, t.Subject)))
		}
	default:
		refusal := t.refusal(p.poolName)
		text := fmt.Sprintf("job %.80s on %s: %v", t.Event.ID(), t.Subject, refusal)
		if p.refuse(t, refusal); t.outcome == pool.Failed || t.outcome == pool.NoLane {
			result = p.send(p.deadLetter(t, refusal.Message))
			text += "; it goes to the subscribers of " + result.subject
		}
		p.warn(t.outcome.String(), text)
	}
	if reply.over() && result.over() {
		t.acknowledge()
	} else {
		p.running.Go(func() { p.settle(t, reply, result) })
	}
}

func (t *task) acknowledge() {
	if t.outcome == pool.Expired {
		t.delivery.Expire()
	} else {
		t.delivery.AckAsync()
	}
}

// settle acknowledges a job only if its result, or else its dead letter, is out.
func (p *post) settle(t *task, reply, result *sending) {
	if err := p.await(reply); errors.Is(err, errTooLate) {
		p.refuse(t, &api.Error{Code: api.CodeExpired, Message: "the pool " + p.poolName + " finished the job after its validity had run out; give it a longer one"})
	} else if err != nil && p.ctx.Err() != nil {
		return
	}
	err := p.await(result)
	if err != nil && t.outcome == pool.Done && t.job.Kept && !errors.Is(err, errTooLate) && p.ctx.Err() == nil {
		err = p.await(p.send(p.deadLetter(t, "its result could not be published: "+err.Error())))
	}
	if err == nil || errors.Is(err, errTooLate) {
		t.acknowledge()
	} else if t.job.Kept {
		p.warn("unacknowledged", fmt.Sprintf("job %.80s on %s stays with the node, and comes again when the pool restarts", t.Event.ID(), t.Subject))
	}
}

// refuse answers as a node does: with JSON and no headers.
func (p *post) refuse(t *task, refusal *api.Error) {
	if t.replyTo == "" {
		return
	}
	body, _ := json.Marshal(refusal) // it holds only strings
	if err := p.conn.NATS.Publish(t.replyTo, body); err != nil {
		p.unsent.Add(1)
	}
	p.unflushed.Store(true)
}

// sending is a letter on its way. A nil one is no letter.
type sending struct {
	letter
	// outcome is nil if it has gone out with no guarantee.
	outcome chan error
}

func (s *sending) over() bool { return s == nil || s.outcome == nil }

func (p *post) send(l letter) *sending {
	outcome := make(chan error, 1)
	awaited, err := p.publish(l, outcome)
	if err != nil {
		outcome <- err
	} else if !awaited {
		outcome = nil
	}
	return &sending{l, outcome}
}

// publish tells outcome of a guaranteed event later, unless it fails.
func (p *post) publish(l letter, outcome chan<- error) (awaited bool, err error) {
	session, err := p.conn.Session(p.ctx)
	if err != nil {
		return false, err
	}
	msg, err := l.encode(session)
	if err != nil {
		return false, err
	}
	guaranteed := session.Guarantees(msg)
	if err := nodeconn.Sign(p.Key, msg, guaranteed); err != nil {
		return false, err
	}
	if guaranteed {
		return true, p.conn.Store(p.ctx, session, msg, func(_ api.Stored, err error) { outcome <- err })
	}
	defer p.unflushed.Store(true)
	return false, p.conn.Publish(session, msg)
}

func (l letter) encode(session *nodeconn.Session) (*nats.Msg, error) {
	if !l.expires.IsZero() {
		left := time.Until(l.expires).Truncate(time.Millisecond)
		if left <= 0 {
			return nil, errTooLate
		}
		l.event.SetExtension("validity", left.String())
	}
	if topic := session.GroupOf(l.subject); l.group != "" && (topic == "" || !group.Within(topic, l.group)) {
		l.event.SetExtension("confidentiality", l.group)
	}
	// Trace context goes under both of its names, for whichever its reader knows.
	plain := nats.Header{}
	for _, name := range [...]string{"traceparent", "tracestate"} {
		if value, ok := l.event.Extensions()[name].(string); ok {
			plain.Set(name, value)
		}
	}
	msg, err := natsevent.Encode(context.Background(), l.subject, l.event, plain)
	if err != nil {
		return nil, err
	}
	return msg, session.Admit(msg)
}

// await sends a durable pool's letter again for as long as that may help. Its node's window bounds how many do so.
func (p *post) await(s *sending) (err error) {
	for !s.over() {
		select {
		case err = <-s.outcome:
		case <-p.ctx.Done():
			err = p.ctx.Err()
		}
		if err == nil {
			break
		}
		if !p.durable() || !passes(err) || p.ctx.Err() != nil {
			p.unsent.Add(1)
			p.warn("unsent", fmt.Sprintf("an event for %s is not published: %v", s.subject, err))
			return err
		}
		p.warn("resend", fmt.Sprintf("an event for %s waits to be published: %v", s.subject, err))
		ctxtime.Sleep(p.ctx, resendPause)
		s = p.send(s.letter)
	}
	return nil
}

// passes reports whether a failure to publish may end by itself.
func passes(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return !refusal.Permanent && (refusal.Code == api.CodeFull || refusal.Code == api.CodeUnavailable || refusal.Code == api.CodeLimit)
	}
	return errors.Is(err, nodeconn.ErrLost) || errors.Is(err, context.DeadlineExceeded)
}

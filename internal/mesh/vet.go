package mesh

import (
	"errors"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// askFilterEvery spaces the questions for a hidden filter that go unanswered.
const askFilterEvery = 5 * time.Second

// anyPath stands in where a rule is to look at the event alone.
var anyPath = qos.Path{Exists: true, Bandwidth: math.MaxInt64}

// vetting is what a subscription's own node checks, since it need not trust the others to.
type vetting struct {
	signers []signing.PublicKey
	// hidden is the filter that a publisher's node may not have had.
	hidden *filter.Program
}

func newVetting(s *subscription) (v vetting) {
	if v.signers = signersOf(s.need); s.HiddenFilter {
		v.hidden, _ = filter.CompileCondition(s.need.Where) // it has been checked
	}
	return v
}

func signersOf(need qos.Requirement) (keys []signing.PublicKey) {
	for text := range strings.SplitSeq(need.SignedBy, ",") {
		if key, err := signing.ParsePublicKey(text); err == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

// vet has a Cause if the event is not for the subscription.
func (n *Node) vet(r *receiver, e *event.Event) (signed signing.Verified, objection qos.Verdict) {
	if r.need.Confidential != "" {
		facts, need := qos.Facts{}, qos.Requirement{Confidential: r.need.Confidential, Where: r.need.Where}
		if r.hidden != nil && len(e.Via) > 0 && e.Group != "" {
			matched, fault := r.hidden.Match(Input(e, e.Origin(n.name())))
			facts.FilteredOut, facts.FilterFault = !matched, fault
		}
		objection = qos.RulePS(qos.Offer{Confidentiality: e.Group}, need, anyPath, facts)
	}
	if r.need.SignedBy == "" || objection.Cause != "" {
		objection.State = qos.Delivering // one event does not reject its publisher
		return signed, objection
	}
	signed, err := signing.Verify(e.Subject, e.Header, e.Body, r.signers, n.driver.Wall())
	if err == nil {
		err = n.signatures.Admit(signed, signing.Subscriber{ID: r.Id, Began: r.openedAt, Durable: r.durable != nil}, n.now)
	}
	if err == nil && r.durable != nil {
		if _, known := n.config.Store.Recognises(r.durable.signatureKey(signed)); known {
			err = signing.ErrReplayed
		}
	}
	return signed, signatureVerdict(err)
}

func signatureVerdict(err error) qos.Verdict {
	if err == nil {
		return qos.Verdict{}
	}
	v := qos.Verdict{Rule: qos.PS, Cause: string(signing.Altered), Reason: err.Error()}
	if failure, ok := errors.AsType[*signing.Failure](err); ok {
		v.Cause = string(failure.Cause)
	}
	return v
}

// vetDurable comes before the event is stored, and notes an objection.
func (n *Node) vetDurable(d *durable, e *event.Event) (signing.Verified, qos.Verdict) {
	signed, objection := n.vet(d.receiver, e)
	if objection.Cause != "" {
		n.trouble(n.sight(d.receiver, e), objection)
	}
	if isSignatureCause(objection.Cause) && !d.attached() {
		d.queue.CountRejected(objection.Reason)
	}
	return signed, objection
}

// signatureKey is what the store remembers of a signature, beside the ids. It is zero for none.
func (d *durable) signatureKey(signed signing.Verified) recent.Key {
	if signed.Key == (signing.ReplayKey{}) {
		return recent.Key{}
	}
	return recent.KeyOf("", []byte(d.receiver.Name), signed.Key[:])
}

// withinSignature holds an event that is about to wait to the validity that was
// signed, since a relay could have changed the one in its envelope.
func (n *Node) withinSignature(e *event.Event, signed signing.Verified) *event.Event {
	if signed.Expires.IsZero() {
		return e
	}
	var offer qos.Offer
	if _, _ = attrs.Read(e.Header, e.Body, &offer); offer.Validity == 0 && offer.ExpiryTime.IsZero() {
		return e
	}
	bounded := *e
	if validity := n.now - e.Taken + min(signed.Expires.Sub(n.driver.Wall()), event.Century); e.Validity == 0 || validity < e.Validity {
		bounded.Validity = max(validity, time.Microsecond)
	}
	return &bounded
}

// vetEarly keeps a forgery from taking the place of a signed event where only some are sent.
// What depends on the clock is left to the subscriber's node.
func (n *Node) vetEarly(j *judgement, s *subscription) qos.Verdict {
	if s.need.SignedBy == "" || lossy(s.need) == "" {
		return qos.Verdict{}
	}
	_, err := signing.Verify(j.Subject, j.Header, j.Body, s.sender.signers, n.driver.Wall())
	v := signatureVerdict(err)
	if err == nil || v.Cause == string(signing.Expired) || v.Cause == string(signing.Future) {
		return qos.Verdict{}
	}
	v.State = qos.Rejected
	return v
}

// hideFilter takes a confidential subscription's filter out of what spreads, and returns it.
func hideFilter(s *wire.Subscription) string {
	where := s.Require["where"]
	if s.Require["confidential"] != "" && where != "" {
		s.Require, s.HiddenFilter = maps.Clone(s.Require), true
		delete(s.Require, "where")
	}
	return where
}

// fetchFilter asks for a hidden filter. Until it comes, the subscriber's node applies it.
func (n *Node) fetchFilter(s *subscription) {
	if s.HiddenFilter && s.need.Where == "" && n.now-s.askedAt >= askFilterEvery {
		s.askedAt = n.now
		n.post(&wire.Routed{To: s.owner.name(), Kind: &wire.Routed_FilterQuery{FilterQuery: &wire.FilterQuery{Subscription: s.Id}}})
	}
}

func (n *Node) answerFilter(question *wire.Routed, q *wire.FilterQuery) {
	if r := n.own.receivers[q.Subscription]; r != nil && r.HiddenFilter && mayRead(n.groupsOf(question.From), r.need.Confidential) {
		n.answer(question, &wire.Routed{Kind: &wire.Routed_FilterAnswer{FilterAnswer: &wire.FilterAnswer{Subscription: r.Id, Where: r.need.Where}}})
	}
}

func (n *Node) receiveFilter(from string, answer *wire.FilterAnswer) {
	m := n.members[from]
	if m == nil {
		return
	}
	s := m.subscriptions[answer.Subscription]
	if s == nil || s.sender == nil || s.askedAt == longAgo || s.need.Where != "" {
		return
	}
	program, err := filter.CompileCondition(answer.Where)
	if err != nil {
		return // it may be from a later release, and its own node applies it
	}
	s.need.Where, s.sender.filter = answer.Where, program
	if c := n.creditors[from][s.Id]; c != nil {
		c.need.Where, c.filter = answer.Where, program
	}
}

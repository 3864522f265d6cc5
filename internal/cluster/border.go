package cluster

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/subject"
)

// maxAwaited inboxes that events name in their replyto attribute are listened to in the cluster.
const maxAwaited = 4096

// traffic is counted from the node's start.
type traffic struct {
	in, out uint64
	dropped drop.Counts
}

// border decides what passes between two leaf connections: one to the cluster, and
// one to the node's own server, for which the cluster's clients are then like its
// own. It does no I/O, and leaves what is to be written in toCluster and toNode.
type border struct {
	toCluster, toNode []byte

	terms   serverInfo
	rights  Rights
	traffic *traffic

	// theirs is what the cluster's clients have subscribed to, and ours the inboxes that are wanted on the node.
	theirs, ours patterns
	// asked counts the reasons for each subscription that the cluster has from us, but for queue groups.
	asked   map[string]int
	awaited []string
	subs    subscriptions
	leaving stage
	// bypass is the mark of a message that is not for the cluster, if one may come next.
	bypass string
}

// stage is how far a graceful end has come.
type stage uint8

const (
	staying     stage = iota
	withdrawing       // until the cluster has seen our interest end
	flushing          // until the node has answered all that it took
	parting           // until the cluster has those answers
	gone
)

func newBorder(terms serverInfo, rights Rights, share string, counts *traffic) *border {
	b := &border{
		terms: terms, rights: rights, traffic: counts, asked: map[string]int{},
		theirs: patterns{known: map[interest]struct{}{}}, ours: patterns{known: map[interest]struct{}{}},
		subs: subscriptions{share: share, byInbox: map[string]*subscription{}},
	}
	b.toNode = leaf.AppendSub(leaf.AppendSub(nil, viaPrefix+">"), borderPrefix+"*")
	for _, pattern := range slices.Concat([]string{api.Prefix + ">", returnPrefix + ">"}, rights.Publish.Allow) {
		if !isClustersOwn(pattern) {
			b.ask(pattern, true)
		}
	}
	return b
}

// permits applies the cluster's rights, on whose breach it would hang up.
func permits(rights *access.Subjects, name string) bool {
	switch {
	case rights == nil:
		return true
	case rights.Allow == nil:
		return access.Subjects{Allow: []string{">"}, Deny: rights.Deny}.Has(name)
	}
	return rights.Has(name)
}

// maySubscribe holds for any pattern with a wildcard, whose messages the cluster then filters.
func (b *border) maySubscribe(pattern string) bool {
	return b.leaving == staying && (subject.CheckLiteral(pattern) != nil || permits(b.terms.Subscribe, pattern))
}

func (b *border) ask(pattern string, wanted bool) {
	switch {
	case !b.maySubscribe(pattern):
	case wanted:
		if b.asked[pattern]++; b.asked[pattern] == 1 {
			b.toCluster = leaf.AppendSub(b.toCluster, pattern)
		}
	default:
		if b.asked[pattern]--; b.asked[pattern] == 0 {
			delete(b.asked, pattern)
			b.toCluster = leaf.AppendInterest(b.toCluster, leaf.Unsub, pattern, "", 0)
		}
	}
}

func messageOf(op *leaf.Op) leaf.Message {
	m := leaf.Message{Subject: string(op.Subject), Reply: string(op.Reply), Header: op.Header, Body: op.Body}
	for _, queue := range op.Queues {
		m.Queues = append(m.Queues, string(queue))
	}
	return m
}

func (b *border) fromCluster(now time.Time, op *leaf.Op) {
	switch op.Kind {
	case leaf.Msg:
		b.carryIn(messageOf(op))
	case leaf.Sub, leaf.Unsub:
		i := interest{string(op.Subject), string(op.Queue)}
		if isClustersOwn(i.subject) || isAPI(i.subject) {
			return
		}
		b.toNode = leaf.AppendInterest(b.toNode, op.Kind, i.subject, i.queue, op.Members)
		if b.theirs.set(i, op.Kind == leaf.Sub) && i.queue == "" {
			b.followInbox(now, i.subject, op.Kind == leaf.Sub)
		}
	case leaf.Ping:
		b.toCluster = append(b.toCluster, leaf.PongLine...)
	case leaf.Pong:
		b.ponged()
	}
}

func (b *border) carryIn(m leaf.Message) {
	if isMappedReply(m.Reply) {
		m.Reply = viaPrefix + m.Reply
	}
	switch {
	// JetStream delivers to its consumers on any subject, and would take "no responders" for an acknowledgement.
	case isClustersOwn(m.Subject) || isClustersOwn(m.Reply):
		return
	case isInbox(m.Subject) && !strings.HasPrefix(m.Subject, returnPrefix) && !b.ours.hasInbox(m.Subject) && b.asked[m.Subject] == 0:
		return
	case !isInbox(m.Subject) && !isAPI(m.Subject) && !b.rights.Publish.Has(m.Subject):
		return // a refusal could overtake the answer of a responder in the cluster
	case b.leaving > withdrawing:
		b.traffic.dropped[drop.Shutdown]++
		return
	case len(m.Header)+len(m.Body) > api.MaxEventBytes:
		b.traffic.dropped[drop.Oversized]++
		return
	case m.Subject == api.SubjectSub && !b.noteSubscription(&m):
		return
	}
	b.traffic.in++
	b.toNode = leaf.AppendMsg(b.toNode, m)
}

func (b *border) fromNode(op *leaf.Op) {
	switch op.Kind {
	case leaf.Msg:
		b.carryOut(messageOf(op))
	case leaf.Sub, leaf.Unsub:
		// The rights have asked for all else. A queue group gets only what is addressed to it.
		switch i := (interest{string(op.Subject), string(op.Queue)}); {
		case isClustersOwn(i.subject):
		case i.queue != "" && b.maySubscribe(i.subject):
			b.toCluster = leaf.AppendInterest(b.toCluster, op.Kind, i.subject, i.queue, op.Members)
		case isInbox(i.subject) && b.ours.set(i, op.Kind == leaf.Sub):
			b.ask(i.subject, op.Kind == leaf.Sub)
		}
	case leaf.Ping:
		b.toNode = append(b.toNode, leaf.PongLine...)
	}
}

func (b *border) carryOut(m leaf.Message) {
	mapped, via := strings.CutPrefix(m.Subject, viaPrefix)
	switch {
	case m.Subject == flushedInbox && b.leaving == flushing:
		b.leaving, b.toCluster = parting, append(b.toCluster, leaf.PingLine...)
		return
	case m.Subject == bypassInbox:
		b.bypass = string(m.Body)
		return
	case b.bypass != "" && b.bypass == markOf(m.Subject, m.Body):
		b.bypass = ""
		b.traffic.dropped[drop.Duplicate]++
		return
	case strings.HasPrefix(m.Subject, borderPrefix) || b.isFalseNoResponders(m.Header):
		return
	case via && isMappedReply(mapped):
		m.Subject = mapped
	case isClustersOwn(m.Subject) || isAPI(m.Subject) || isInbox(m.Subject) && !b.theirs.hasInbox(m.Subject):
		return // a subscription to > has drawn it
	case !isInbox(m.Subject) && !b.rights.Subscribe.Has(m.Subject):
		return // from a client of the same user, whose messages the server passes on without the node
	}
	if isClustersOwn(m.Reply) {
		m.Reply = "" // or a responder would publish there for whoever asked
	}
	if m.Reply != "" {
		found, _ := attrs.Read(m.Header, m.Body, nil) // the node has judged the rest
		b.await(string(found.ReplyTo))
	}
	if why := b.publish(m); why != drop.None {
		b.traffic.dropped[why]++
	} else {
		b.traffic.out++
	}
}

// Bypass returns two messages for the node's server. An event that the node writes
// between them reaches the server's own subscribers unchanged, and not the cluster.
func Bypass(name string, body []byte) (before, after leaf.Message) {
	return leaf.Message{Subject: bypassInbox, Body: []byte(markOf(name, body))}, leaf.Message{Subject: bypassInbox}
}

// markOf tells that event from what the server's clients publish meanwhile.
func markOf(name string, body []byte) string { return fmt.Sprint(name, " ", xxhash.Sum64(body)) }

func (b *border) publish(m leaf.Message) drop.Reason {
	switch {
	case len(m.Header)+len(m.Body) > b.terms.MaxPayload:
		return drop.Oversized
	case !isMappedReply(m.Subject) && !permits(b.terms.Publish, m.Subject):
		return drop.Forbidden
	}
	b.toCluster = leaf.AppendMsg(b.toCluster, m)
	return drop.None
}

// isFalseNoResponders is true if the node has denied a responder in the cluster, whose subscription it had not accepted.
func (b *border) isFalseNoResponders(header []byte) bool {
	name, ok := bytes.CutPrefix(header, []byte("NATS/1.0 503\r\nNats-Subject: "))
	return ok && len(b.theirs.match(string(bytes.TrimSpace(name)))) > 0
}

// await lets an answer to a replyto attribute in, though its inbox is on another node.
func (b *border) await(inbox string) {
	if !isInbox(inbox) || subject.CheckLiteral(inbox) != nil {
		return
	}
	b.ask(inbox, true)
	if b.awaited = append(b.awaited, inbox); len(b.awaited) > maxAwaited {
		b.ask(b.awaited[0], false)
		b.awaited = b.awaited[1:]
	}
}

// leave begins a graceful end, at which every event that the node has stored has been acknowledged.
func (b *border) leave() {
	for pattern := range b.asked {
		b.toCluster = leaf.AppendInterest(b.toCluster, leaf.Unsub, pattern, "", 0)
	}
	b.leaving, b.toCluster = withdrawing, append(b.toCluster, leaf.PingLine...)
}

func (b *border) ponged() {
	switch b.leaving {
	case withdrawing:
		b.leaving, b.toNode = flushing, leaf.AppendMsg(b.toNode, leaf.Message{Subject: api.SubjectFlush, Reply: flushedInbox})
	case parting:
		b.leaving = gone
	}
}

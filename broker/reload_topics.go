package broker

import (
	"math"
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// A publisher asks for the topics once on each connection. It goes by them to know which events to await an
// acknowledgement for, and which not to send at all. So a reload that makes the answer wrong ends that connection.

// serveTopics remembers who has asked, by its inbox.
func (c *core) serveTopics(from asker) {
	for _, s := range c.seatsIn(from.room, from.reply) {
		if isInbox(s.subject) {
			c.toldTopics[s] = struct{}{}
		}
	}
	answer(c, from, c.topicsFor(from.room))
}

// promise is what a publisher goes by of one topic.
type promise struct {
	subject, within string
	guaranteed      bool
}

// promisesOf leaves out the topics that neither promise anything, nor can be an exception to a guarantee.
func promisesOf(topics []Topic) map[promise]bool {
	promises := map[promise]bool{}
	for _, t := range topics {
		if t.Confidentiality != "" || slices.ContainsFunc(topics, func(g Topic) bool { return g.Delivery > qos.AtMostOnce && subject.Overlap(g.Subject, t.Subject) }) {
			promises[promise{t.Subject, t.Confidentiality, t.Delivery > qos.AtMostOnce}] = true
		}
	}
	return promises
}

// changedPromises returns their subjects.
func changedPromises(before, after []Topic) (patterns []string) {
	old := promisesOf(before)
	for p := range promisesOf(after) {
		if !old[p] {
			patterns = append(patterns, p.subject)
		}
		delete(old, p)
	}
	for p := range old {
		patterns = append(patterns, p.subject)
	}
	return patterns
}

// misledBy needs a turn. It returns, by room, the inboxes of those who were told the topics and may publish where they have changed.
func (c *core) misledBy(changed []string) map[*room]map[string]bool {
	misled := map[*room]map[string]bool{}
	for _, r := range c.rooms {
		if slices.ContainsFunc(changed, func(pattern string) bool { return r.user == nil || access.Subjects(r.user.Publish).HasSome(pattern) }) {
			misled[r] = map[string]bool{}
		}
	}
	for s := range c.toldTopics {
		// A durable subscriber asks too, only for a mark in its inbox.
		if _, subscriber := s.local.private[s.subject]; misled[s.room] != nil && !subscriber {
			misled[s.room][s.subject] = true
		}
	}
	return misled
}

// disconnectOwners returns how many had one of the inboxes. A cluster's leaf stands for its clients, who follow it.
func (e *embedded) disconnectOwners(misled map[*room]map[string]bool) (count int) {
	for r, inboxes := range misled {
		if len(inboxes) == 0 {
			continue
		}
		name := server.DEFAULT_GLOBAL_ACCOUNT
		if r.nats != nil {
			name = r.nats.Name
		}
		list, err := e.Connz(&server.ConnzOptions{Account: name, Subscriptions: true, Limit: math.MaxInt32})
		if err != nil {
			continue // only a way to sort can be at fault
		}
		for _, client := range list.Conns {
			if slices.ContainsFunc(client.Subs, func(s string) bool { return inboxes[s] }) && e.DisconnectClientByID(client.Cid) == nil {
				count++
			}
		}
	}
	return count
}

package broker

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/subject"
)

// localPrefixes start the subjects that mean something only on their own node.
var localPrefixes = [...]string{mesh.InboxPrefix, api.Prefix, "$SYS.", "$JS.", "$MQTT.", "$LDS."}

func staysLocal(subject string) bool {
	return (subject[0] == '$' || subject[0] == '_') &&
		slices.ContainsFunc(localPrefixes[:], func(prefix string) bool { return strings.HasPrefix(subject, prefix) })
}

type interestKey struct{ subject, queue string }

// localInterest is what the node's clients have subscribed to.
type localInterest struct {
	// plain holds each NATS subscription's id in the mesh, or 0 if it does not spread.
	plain map[interestKey]uint64
	index subject.Trie[interestKey]
	// inboxes and private are the subscriptions made through the API, by id and by inbox.
	inboxes map[uint64]string
	private map[string]uint64
}

func newLocalInterest() localInterest {
	return localInterest{plain: map[interestKey]uint64{}, inboxes: map[uint64]string{}, private: map[string]uint64{}}
}

func (c *core) addInterest(key interestKey, members int) {
	id, known := c.local.plain[key]
	if !known {
		c.local.index.Add(key.subject, key)
	}
	if !staysLocal(key.subject) {
		var err error
		if id, err = c.mesh.Subscribe(c.now, id, mesh.Subscription{Subject: key.subject, Queue: key.queue, Members: members}); err != nil {
			c.warn("a subscription gets events from this node only", slog.Any("error", err))
		}
	}
	c.local.plain[key] = id
}

func (c *core) removeInterest(key interestKey) {
	c.forgetInterest(key)
	if key.queue == "" {
		c.endPrivate(key.subject)
	}
}

func (c *core) forgetInterest(key interestKey) {
	if id := c.local.plain[key]; id != 0 {
		c.mesh.Unsubscribe(c.now, id)
	}
	delete(c.local.plain, key)
	c.local.index.Remove(key.subject, key)
}

func (c *core) forgetPlainInterest() {
	for key := range c.local.plain {
		c.forgetInterest(key)
	}
}

func (c *core) listens(inbox string) bool {
	_, ok := c.local.plain[interestKey{subject: inbox}]
	return ok
}

func (c *core) endPrivate(inbox string) {
	if id, ok := c.local.private[inbox]; ok {
		delete(c.local.private, inbox)
		delete(c.local.inboxes, id)
		c.mesh.Unsubscribe(c.now, id)
	}
}

// endOrphans ends the subscriptions whose clients left while there was no tap.
func (c *core) endOrphans() {
	for inbox := range c.local.private {
		if !c.listens(inbox) {
			c.endPrivate(inbox)
		}
	}
}

// tell publishes a message of the node's own to its clients.
func (c *core) tell(m leaf.Message) drop.Reason {
	matches := c.local.index.Match(m.Subject, nil)
	for _, key := range matches {
		if key.queue != "" && !slices.Contains(m.Queues, key.queue) {
			m.Queues = append(m.Queues, key.queue)
		}
	}
	if len(matches) == 0 {
		return drop.Unsubscribed
	}
	return c.write(m)
}

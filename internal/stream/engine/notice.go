package engine

import (
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// Notices and parcels let the node's other parts use the engine's ways through the mesh.

// IsNotice is true of a watch that stands for no query. Its Query is a topic, and its Terms are its text.
func (w *Watch) IsNotice() bool { return strings.HasPrefix(w.Query, "$") }

// Notice is what a node has posted for all to read.
type Notice struct {
	Node  string
	Terms []byte
}

// Post spreads a notice to every node, for as long as this one runs. The id is for Unpost.
func (e *Engine) Post(now time.Duration, topic string, terms []byte) (id uint64, err error) {
	defer e.begin(now)()
	return e.env.Announce(Watch{Query: "$" + topic, Terms: terms})
}

// Unpost withdraws a notice.
func (e *Engine) Unpost(now time.Duration, id uint64) {
	defer e.begin(now)()
	e.env.Withdraw(id)
}

// Notices lists those of all nodes, this one too. Nobody may change their terms.
func (e *Engine) Notices(topic string) (notices []Notice) {
	for _, w := range e.env.Notices("$" + topic) {
		notices = append(notices, Notice{w.Home, w.Terms})
	}
	return notices
}

// Noticed says that a notice has come. It is given the watch's Query.
func (e *Engine) Noticed(now time.Duration, query string) {
	if e.now = now; query == "$"+searchTopic {
		e.timers.By(&e.bidding, now)
	}
}

// WhenKnown calls done once every reachable node has this one's notices.
func (e *Engine) WhenKnown(now time.Duration, done func(now time.Duration)) error {
	defer e.begin(now)()
	return e.env.WhenKnown(done)
}

// Reaches is false once a node is known to be cut off.
func (e *Engine) Reaches(now time.Duration, node string) bool {
	defer e.begin(now)()
	return e.reaches(node)
}

// SendParcel queues up to 512 KiB for another node's Config.Parcel, as an event of the lowest priority. It may be lost.
func (e *Engine) SendParcel(now time.Duration, node string, body []byte) {
	defer e.begin(now)()
	e.env.Send(e.site(node), Frame{Body: wire.Bytes(&wire.EdgeFrame{Parcel: body})})
}

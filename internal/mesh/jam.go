package mesh

import (
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// On a thin link QMEvents may wait far longer than any delay on the map. Nodes elsewhere
// take that for a loss and try again, so the link must not queue all that they send.

const (
	// A link is jammed while its QMEvents would wait longer than jamAfter, and for rememberJam more.
	jamAfter    = time.Second
	rememberJam = 15 * time.Second
	// maxJammedScouts bounds those that are remembered for one link.
	maxJammedScouts = 1 << 10
)

// jam is what a connection holds back.
type jam struct {
	// overlay holds the overlay's QMEvents, which go when no other waits: delivery does not depend on them.
	overlay      [][]byte
	overlayBytes int
	jammedUntil  time.Duration
	// scouts says until when another on the same errand would only add to the jam.
	scouts map[errand]time.Duration
}

// errand is what two scouts have in common if one makes up for the other.
type errand struct {
	from, to      string
	full, arrived bool
}

// lag is how long the last of so many bytes of QMEvents would wait, here and in the link's buffers.
func (c *Conn) lag(bytes int) time.Duration {
	w := c.link.Window()
	if bytes == 0 {
		return 0
	}
	return w.Transit(bytes) - w.Transit(0) + w.RoundTrip() - w.LeastRoundTrip()
}

// noteJam reports whether the link is jammed, or has just been.
func (c *Conn) noteJam(now time.Duration) bool {
	if c.lag(c.link.Backlog()+c.overlayBytes) > jamAfter {
		c.jammedUntil = now + rememberJam
	} else if now >= c.jammedUntil {
		c.scouts = nil
	}
	return now < c.jammedUntil
}

// sendAhead is for a seek and its answer. They depend on no other QMEvent, and a node is doubted if they are late.
func (n *Node) sendAhead(c *Conn, qm *wire.QMEvent) {
	serialized := wire.Bytes(qm)
	countSent(n.usageOf(qm), serialized)
	c.link.SendAhead(serialized)
	n.wake(c)
}

func (n *Node) sendOverlay(c *Conn, message []byte) {
	serialized := wire.Bytes(&wire.QMEvent{Kind: &wire.QMEvent_Overlay{Overlay: message}})
	countSent(&n.control.forOverlay, serialized)
	c.overlay, c.overlayBytes = append(c.overlay, serialized), c.overlayBytes+len(serialized)
	n.wake(c)
}

func (n *Node) releaseOverlay(c *Conn) {
	if c.state != linked || c.link.Backlog() > 0 {
		return
	}
	if len(c.overlay) == 0 {
		n.overlay.Resume(c.Peer())
	}
	if len(c.overlay) > 0 {
		c.link.Send(c.overlay[0])
		c.overlayBytes -= len(c.overlay[0])
		c.overlay[0], c.overlay = nil, c.overlay[1:]
	}
}

// admitScout is false if one on the same errand may still be on its way.
func (c *Conn) admitScout(now time.Duration, r *wire.Routed, s *wire.Scout) bool {
	if !c.noteJam(now) {
		return true
	}
	key := errand{r.From, r.To, s.Full, s.Arrived}
	if now < c.scouts[key] {
		return false
	}
	if c.scouts == nil || len(c.scouts) >= maxJammedScouts {
		c.scouts = map[errand]time.Duration{}
	}
	c.scouts[key] = now + holdFor + c.lag(c.link.Backlog())
	return true
}

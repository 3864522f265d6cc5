package sim

import "github.com/weir-mesh/weir/internal/wire"

// hopCounter finds the most links that one message has crossed. It reads
// QMEvents off the cables, since one that goes round in circles never arrives to tell.
type hopCounter struct {
	counting bool
	most     int
}

func (h *hopCounter) note(hops int) { h.most = max(h.most, hops) }

// read passes over a QMEvent that comes in pieces.
func (h *hopCounter) read(message []byte, inPieces *bool) {
	var frame wire.Frame
	if wire.Unwrap(message, &frame) != nil || len(frame.QmEvent) == 0 {
		return
	}
	var qm wire.QMEvent
	if !*inPieces && !frame.More && qm.UnmarshalVT(frame.QmEvent) == nil {
		h.note(int(qm.GetRouted().GetHops()))
	}
	*inPieces = frame.More
}

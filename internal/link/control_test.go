package link

import (
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/wire"
)

func qmWithText(text []byte) *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Close{Close: &wire.Close{Text: string(text)}}}
}

func (d *duplex) checkTexts(want ...[]byte) {
	if !slices.EqualFunc(d.qmEvents, want, func(qm *wire.QMEvent, text []byte) bool { return qm.GetClose().GetText() == string(text) }) {
		d.t.Fatalf("%d QMEvents came, want these %d, whole and in order", len(d.qmEvents), len(want))
	}
}

func TestQMEventsArriveWholeAndInOrder(t *testing.T) {
	d := newDuplex(t, true)
	var texts [][]byte
	for _, size := range []int{505, 506, 507, 0, 20000, 1} {
		texts = append(texts, headerLines[:size])
		d.from.Send(wire.Bytes(qmWithText(headerLines[:size])))
		d.push(4, randomBytes[:3000])
	}
	d.settle()
	d.checkTexts(texts...)
	d.checkArrivals(len(texts))
}

func TestAQMEventThatIsSentAheadPassesThoseNotYetBegun(t *testing.T) {
	d := newDuplex(t, false)
	d.from.Send(wire.Bytes(qmWithText(randomBytes)))
	d.from.Send(wire.Bytes(qmWithText([]byte("last"))))
	d.exchange()
	d.from.SendAhead(wire.Bytes(qmWithText([]byte("1"))))
	d.from.SendAhead(wire.Bytes(qmWithText([]byte("2"))))
	d.settle()
	d.checkTexts(randomBytes, []byte("1"), []byte("2"), []byte("last"))
}

func TestQMEventsGoFirstButTakeOnlyTheirShare(t *testing.T) {
	d := newDuplex(t, false)
	d.messages = nil
	d.push(9, randomBytes[1:])
	d.from.Send(wire.Bytes(qmWithText(randomBytes)))
	for len(d.events) == 0 {
		d.exchange()
	}
	qmBytes := len(randomBytes) - d.from.Backlog()
	if share := float64(qmBytes) / float64(qmBytes+len(randomBytes)); share < 0.22 || share > 0.28 {
		t.Errorf("QMEvents took %.3f of the bytes, want a quarter", share)
	}
	var first wire.Frame
	if err := wire.Unwrap(d.messages[0], &first); err != nil || len(first.QmEvent) == 0 || !first.More {
		t.Errorf("the first frame holds no piece of the QMEvent: %v", err)
	}
}

func TestEventsWaitForTheQMEventsBeforeAttach(t *testing.T) {
	d := newDuplex(t, false)
	text := randomBytes[:20*qmBurstBytes]
	d.from.Send(wire.Bytes(qmWithText(text)))
	d.from.Attach("far", d.queue, new(Counts))
	d.push(9, nil)
	for len(d.events) == 0 {
		d.exchange()
	}
	d.checkTexts(text)
}

func TestTheLastQMEventFollowsOnlyWhatWasBegun(t *testing.T) {
	d := newDuplex(t, false)
	begun, last := headerLines[:5000], []byte("goodbye")
	d.from.Send(wire.Bytes(qmWithText(begun)))
	d.exchange()
	d.from.Send(wire.Bytes(qmWithText([]byte("not begun"))))
	d.push(9, nil)
	d.from.SendLast(qmWithText(last))
	for range 100 {
		d.exchange()
	}
	d.checkTexts(begun, last)
	if len(d.events) > 0 || d.queue.Len() != 1 || d.from.Backlog() != 0 {
		t.Errorf("%d events came, %d wait and the backlog is %d; want 0, 1 and 0", len(d.events), d.queue.Len(), d.from.Backlog())
	}
}

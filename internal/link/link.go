// Package link is the protocol of one connection between two nodes: frames,
// acknowledgements and pieces. It does no I/O. Its owner hands it the messages
// that arrive, and asks it for the next one to send.
package link

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/sched"
	"github.com/weir-mesh/weir/internal/window"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// MaxMessageBytes bounds a link message, and a batch once it is expanded.
	MaxMessageBytes = 1 << 20
	// MaxQMEventBytes bounds a QMEvent that arrives in pieces.
	MaxQMEventBytes = 16 << 20
	// maxGreetingBytes bounds one that arrives before Attach, from anybody.
	maxGreetingBytes = 2 << 20

	// ProbeEvery is how seldom an idle link is probed by default: metered sites pay for it.
	ProbeEvery = 5 * time.Second
	// firstProbe, doubling up to that, measures a new link's delay well and soon.
	firstProbe = 20 * time.Millisecond
	// doubtProbe finds out soon whether a link has become slower.
	doubtProbe = 250 * time.Millisecond
	// A link is silent when nothing is acknowledged within the longer of these.
	silentAfter      = time.Second
	silentRoundTrips = 4

	// qmPriority is where QMEvents stand among the priorities in flight.
	qmPriority = qos.MaxPriority + 1
)

// Options are fixed for the life of a Link.
type Options struct {
	// Source is the CloudEvents source of this end's messages.
	Source   string
	Compress bool
	// Sent is told of each event when its last byte has gone into a frame, and
	// of when its first did.
	Sent func(c event.Copy, began time.Duration)
	// Stale may be nil. It reports whether a serialized QMEvent would be ignored, and so need not be read.
	Stale func(qmEvent []byte) bool
	// Events may be nil. Those that arrive come from it, and those that are acknowledged go back.
	Events *event.Pool
}

// Counts are a link's traffic.
type Counts struct {
	SentEvents, SentBytes, ReceivedEvents, ReceivedBytes uint64
}

// Link is one end of a connection.
type Link struct {
	options Options
	counts  *Counts
	window  *window.Window
	clock   peerClock

	// Sending.
	sent       uint64
	flight     flight
	control    control
	queue      *sched.Queue // nil until Attach
	cutting    []*cut
	cuts       uint32
	encoder    encoder
	compressor Compressor
	batch      []byte
	// batches counts those that could have been compressed.
	batches         uint64
	peerReadsStream bool
	streamOut       streamWriter
	// thriftAt is when a frame that is not full may next leave. wireShare is the bytes of a frame for each byte in the queue.
	thriftAt  time.Duration
	wireShare float64
	// out is the frame that is being made.
	out        wire.Frame
	probeAt    time.Duration
	probeAfter time.Duration
	probeEvery time.Duration
	// padAt is when a trial may next send padding.
	padAt time.Duration

	// Receiving.
	received   uint64
	told       uint64 // the last frame that we acknowledged
	receivedAt time.Duration
	ackAt      time.Duration // event.Never while no acknowledgement is owed
	owedBytes  int
	// roundTrip counts our acknowledgements too, so that they thin out if they crowd the link.
	roundTrip time.Duration
	qmEvent   []byte
	decoder   decoder
	streamIn  streamReader
	// in is the frame that is being read.
	in wire.Frame
	// peerSentAt is when the last frame left the peer, on our clock.
	peerSentAt time.Duration
	trickledAt time.Duration
	// trickling is set until the peer has been told.
	trickling bool
	parting   bool

	// qmAt is when a piece of a QMEvent last left or arrived.
	qmAt time.Duration
}

// New starts a connection's protocol.
func New(now time.Duration, o Options) *Link {
	return &Link{
		options: o, counts: new(Counts), window: window.New(), decoder: decoder{events: o.Events}, flight: flight{events: o.Events}, wireShare: 1,
		probeAt: now + firstProbe, probeAfter: firstProbe, probeEvery: ProbeEvery, receivedAt: now, ackAt: event.Never,
	}
}

// Attach lets DataEvents flow: in from the peer at once, and out of the queue
// after the QMEvents that wait now. From here on the link adds to counts.
func (l *Link) Attach(peer string, queue *sched.Queue, counts *Counts) {
	l.decoder.peer, l.queue, l.counts = peer, queue, counts
	l.control.beforeData = len(l.control.waiting)
}

// Send queues a serialized QMEvent, which nobody may change afterwards.
func (l *Link) Send(qmEvent []byte) { l.control.push(qmEvent) }

// SendAhead is Send for one that passes those that Send has queued since Attach.
func (l *Link) SendAhead(qmEvent []byte) { l.control.pushAhead(qmEvent) }

// SendLast drops whatever has not been begun, and queues a parting QMEvent.
// What arrives from now on is not acknowledged, so the peer keeps it.
func (l *Link) SendLast(qm *wire.QMEvent) {
	l.queue, l.cutting, l.parting = nil, nil, true
	l.control.truncate()
	l.Send(wire.Bytes(qm))
}

// Backlog is the bytes of QMEvents that wait.
func (l *Link) Backlog() int { return l.control.bytes }

// Probe asks for a sign of life.
func (l *Link) Probe(now time.Duration) { l.probeAt = min(l.probeAt, now) }

// SetProbeEvery changes how seldom it is probed when idle.
func (l *Link) SetProbeEvery(every time.Duration) { l.probeEvery = every }

// Window tells what is known of the path.
func (l *Link) Window() *window.Window { return l.window }

// Trickling says that part of a message has come, and the rest is slow to. The
// peer is told, or a link that has slowed down under a large frame would seem silent.
func (l *Link) Trickling(now time.Duration) {
	l.trickledAt, l.trickling, l.ackAt = now, true, min(l.ackAt, now)
	if l.answerIsQueued() {
		l.flight.waitingSince = now
	}
}

// HeardAt is when anything last arrived.
func (l *Link) HeardAt() time.Duration { return max(l.receivedAt, l.trickledAt) }

// QMEventAt is when part of one last left or arrived.
func (l *Link) QMEventAt() time.Duration { return l.qmAt }

// Confirmed is when the latest frame that has been acknowledged was sent.
func (l *Link) Confirmed() time.Duration { return l.flight.confirmed }

// Silent reports whether the peer has stopped acknowledging.
func (l *Link) Silent(now time.Duration) bool {
	return l.window.InFlight() > 0 && now-l.flight.waitingSince > max(silentAfter, silentRoundTrips*l.window.RoundTrip())
}

// Settled reports whether every event that was sent has been acknowledged.
func (l *Link) Settled() bool { return l.flight.heldBytes == 0 }

// Recall returns the events that match among those sent and not acknowledged,
// in order, and forgets them. They may yet arrive.
func (l *Link) Recall(match func(event.Copy) bool) []event.Copy { return l.flight.recall(match) }

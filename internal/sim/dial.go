package sim

import (
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
)

// These are as in broker/links.go, but for firstSYNRetry, which is the kernel's.
const (
	dialTimeout   = 15 * time.Second
	firstSYNRetry = time.Second
	minRedial     = 20 * time.Millisecond
	maxRedial     = 2 * time.Second
	steadyAfter   = time.Second
	watchEvery    = 4 * mesh.TickEvery
)

// dialler keeps a cable's first end linked to its second, as a real node does for a --peer.
type dialler struct {
	*cable
	alarm   alarm
	backoff time.Duration
	// began is when the present attempt did, and then when its connection opened.
	began  time.Duration
	socket *socket
}

func (d *dialler) start() {
	d.backoff, d.socket = minRedial, nil
	d.next(0, d.dial)
}

func (d *dialler) next(wait time.Duration, do func()) {
	d.alarm.ring = do
	d.world.set(&d.alarm, d.world.now+wait)
}

func (d *dialler) wanted() bool {
	n := d.ends[0]
	return n.core.Wants(d.world.now+n.offset, d.ends[1].name)
}

func (d *dialler) dial() {
	if !d.wanted() {
		d.next(watchEvery, d.dial)
		return
	}
	d.began = d.world.now
	d.sendSYN()
}

func (d *dialler) sendSYN() {
	waited := d.world.now - d.began
	switch {
	case waited >= dialTimeout:
		d.pause()
	case d.cut != cutClosed && (d.silent() || d.loses(0) || d.loses(0)) || waited+2*d.delay > dialTimeout:
		d.next(waited+firstSYNRetry, d.sendSYN)
	default:
		d.next(2*d.delay, d.answered)
	}
}

func (d *dialler) answered() {
	if !d.works() {
		d.pause()
		return
	}
	d.socket, d.began = d.connect(), d.world.now
	d.socket.onClose = d.replace
	d.next(watchEvery, d.watch)
}

func (d *dialler) watch() {
	if d.socket.linked && d.wanted() {
		d.replace()
	} else {
		d.next(watchEvery, d.watch)
	}
}

// replace leaves the connection to itself, whether it has ended or only gone silent.
func (d *dialler) replace() {
	if d.socket.linked {
		d.backoff = min(d.backoff, 5*minRedial)
		if d.world.now-d.began > steadyAfter {
			d.backoff = minRedial
		}
	}
	d.socket.onClose, d.socket = nil, nil
	d.pause()
}

func (d *dialler) pause() {
	d.next(d.backoff/2+d.world.within(d.backoff/2), d.dial)
	d.backoff = min(2*d.backoff, maxRedial)
}

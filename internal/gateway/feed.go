package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/gateway/tray"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
)

const (
	// resumeAfter bounds how long an event that was sent stays in the store.
	resumeAfter = 5 * time.Minute
	maxIDBytes  = 1024
	// A client is told to reconnect after one of these.
	retrySoon, retryUsually, retryLate = 10 * time.Millisecond, time.Second, 10 * time.Second
)

// keepAlive is shorter than the minute after which proxies tend to give up.
var keepAlive = 15 * time.Second

// feed writes a subscription's events to a stream.
//
// That an event was written does not show that it arrived, and a stream carries nothing back. So
// it acknowledges none. Only the Last-Event-ID of the next stream does, and before too much
// is unacknowledged this one ends, which has the client send that.
type feed struct {
	wish
	stream   *eventStream
	events   *tray.Tray
	verdicts <-chan api.Verdict

	sent                 cursor
	sentEvents           int
	sentBytes, mostBytes int64
	reported             drop.Counts
	scratch              []byte
}

// The ends of a feed that are no failure.
var (
	errDone   = errors.New("the count or the timeout is reached")
	errResume = errors.New("the client must acknowledge")
)

func (f *feed) run(ctx context.Context) error {
	f.stream.retry(retryUsually)
	if f.request.Name != "" && !f.resumes {
		f.stream.field("id", noEventID) // so that it can resume even before its first event
	}
	f.stream.comment("ready")
	switch err := f.serve(ctx); {
	case errors.Is(err, errDone):
	case errors.Is(err, errResume):
		f.stream.retry(retrySoon)
		notify(f, "resume", map[string]string{"last_event_id": f.sent.String()})
	default:
		if errors.Is(err, errTakenOver) {
			f.stream.retry(retryLate)
		}
		notify(f, "problem", problemOf(err))
	}
	return f.stream.flush()
}

func (f *feed) serve(ctx context.Context) error {
	alive := time.NewTicker(keepAlive)
	defer alive.Stop()
	var timeout, resume <-chan time.Time
	if f.timeout > 0 {
		timeout = time.After(f.timeout)
	}
	always := make(chan struct{})
	close(always)
	for {
		more, err := f.addEvents()
		if err != nil {
			return err
		}
		if err := f.stream.flush(); err != nil {
			return err
		}
		if f.durable && resume == nil && f.sentEvents > 0 {
			resume = time.After(resumeAfter)
		}
		changed := f.events.Changed()
		if more {
			changed = always
		}
		select {
		case <-changed:
		case v := <-f.verdicts:
			notify(f, "verdict", v)
		case <-alive.C:
			f.stream.comment("alive")
		case <-timeout:
			return errDone
		case <-resume:
			return errResume
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// addEvents adds those that wait, until they are worth a write.
func (f *feed) addEvents() (more bool, err error) {
	defer f.addDrops()
	for len(f.stream.frame) < pieceBytes {
		d, err := f.events.Take()
		if d == nil {
			return false, err
		}
		id := f.addEvent(d)
		switch {
		case f.sentEvents == f.count:
			return false, errDone
		case f.durable && (f.sentBytes >= f.mostBytes || f.sentEvents == api.MaxWindow || len(id) > maxIDBytes):
			return false, errResume
		}
	}
	return true, nil
}

func (f *feed) addEvent(d *inbox.Delivery) (id string) {
	if f.durable {
		f.sent.add(d.Receipt)
		id = f.sent.String()
	}
	f.sentEvents++
	f.sentBytes += int64(d.Msg.Size())
	r := natsevent.Decode(d.Msg, time.Now())
	if r.Malformed != nil {
		notify(f, "malformed", map[string]string{"subject": r.Subject, "reason": r.Malformed.Error()})
	}
	f.scratch = natsevent.AppendJSON(f.scratch[:0], r.Subject, r.Event)
	if f.stream.add("", id, f.scratch); cap(f.scratch) > pieceBytes {
		f.scratch = nil
	}
	return id
}

func (f *feed) addDrops() {
	if dropped := f.events.Dropped(); dropped != f.reported {
		f.reported = dropped
		notify(f, "dropped", map[string]uint64{drop.Shed.String(): dropped[drop.Shed], drop.Expired.String(): dropped[drop.Expired]})
	}
}

// notify keeps what is no event out of the data lines, unless the client has asked for it there.
func notify[T any](f *feed, kind string, notice T) {
	text, _ := json.Marshal(notice) // it holds only strings and numbers
	if f.namedNotices {
		f.stream.add(kind, "", text)
	} else {
		f.stream.comment(kind + " " + string(text))
	}
}

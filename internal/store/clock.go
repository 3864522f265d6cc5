package store

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

// clock relates this run's monotonic time to the store's, which runs on across
// restarts. Only the time between two runs is taken from the time of day.
type clock struct {
	now  time.Duration
	wall time.Time
	// offset and trustedFrom are on the store's clock, and fixed after Open.
	offset, trustedFrom time.Duration
}

// resume continues from the last position. If the time of day has gone
// backwards, nothing is known of how long the node was off, and it is not ok.
func (c *clock) resume(last *wire.Position) (ok bool) {
	off := time.Duration(min(max(c.wall.UnixMicro()-last.GetWallUs(), -1), event.Century.Microseconds())) * time.Microsecond
	stored := time.Duration(last.GetClockUs()) * time.Microsecond
	if ok = off >= 0; !ok {
		off, c.trustedFrom = time.Millisecond, stored+time.Microsecond
	}
	c.offset = stored + off - c.now
	return ok
}

func (c clock) toDisk(t time.Duration) int64 { return (t + c.offset).Microseconds() }

func (c clock) fromDisk(us int64) time.Duration { return time.Duration(us)*time.Microsecond - c.offset }

func (c clock) trusts(t time.Duration) bool { return c.trustedFrom == 0 || t+c.offset >= c.trustedFrom }

// words gives a point in time as the time of day.
func (c clock) words(t time.Duration) string {
	return c.wall.Add(t - c.now).UTC().Format(time.RFC3339)
}

// encoded is room for a stored event.
type encoded struct {
	event   wire.StoredEvent
	profile wire.Profile
}

func (c clock) encode(room *encoded, e *event.Event) *wire.StoredEvent {
	out := &room.event
	*out = wire.StoredEvent{
		Profile: e.Wire(&room.profile), Subject: e.Subject, Reply: e.Reply, Header: e.Header, Body: e.Body,
		Publisher: e.Publisher, Serial: e.Serial, UnixNano: e.UnixNano, AgedUs: e.Aged.Microseconds(), TimesUs: e.TimesUS,
		TakenUs: c.toDisk(e.Taken), TravelledUs: wire.Micros(e.Arrived - e.Taken),
	}
	if e.Trace != nil {
		out.Trace = &wire.Trace{TraceId: e.Trace.TraceID[:], SpanId: e.Trace.SpanID[:]}
	}
	return out
}

func (c clock) decode(in *wire.StoredEvent) *event.Event {
	e := &event.Event{
		Profile: event.ProfileOf(in.GetProfile()), Subject: in.GetSubject(), Reply: in.GetReply(), Header: in.GetHeader(), Body: in.GetBody(),
		Publisher: in.GetPublisher(), Serial: in.GetSerial(), UnixNano: in.GetUnixNano(), Aged: time.Duration(in.GetAgedUs()) * time.Microsecond,
		TimesUS: in.GetTimesUs(), Trace: event.TraceOf(in.GetTrace()), Taken: c.fromDisk(in.GetTakenUs()),
	}
	e.Arrived = e.Taken + wire.Duration(in.GetTravelledUs())
	if e.Validity > 0 && !c.trusts(e.Arrived) {
		e.Validity = time.Nanosecond
	}
	return e
}

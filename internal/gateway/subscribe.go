package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

const (
	maxStreams = 4096
	// confirmWait is short because a full disk confirms nothing until events have been delivered.
	confirmWait = 5 * time.Second
	// maxVerdicts is the node's burst of them.
	maxVerdicts = 100
)

var streamParameters = []string{
	"name", "count", "timeout", "notices", "last-event-id",
	"where", "max-rate", "max-bandwidth", "every", "deadband", "field", "max-latency", "warn-latency", "min-bandwidth", "max-age",
	"period", "min-quality", "sources", "order", "slack", "priority", "delivery", "confidential", "signed-by",
}

var errFellBehind = Refuse(api.CodeUnavailable, "the gateway fell behind its node, and events were missed; subscribe again, to less or with a max-rate")

// wish is what a subscriber has asked for.
type wish struct {
	request api.SubRequest
	durable bool
	// resumes is set if it has had a stream before.
	resumes bool
	count   int
	timeout time.Duration
	// namedNotices has notices sent as events of their own kinds, not as comments.
	namedNotices bool
}

func readWish(c *Call) (w wish, err error) {
	given, err := c.Parameters(streamParameters...)
	if err != nil {
		return w, err
	}
	if w.timeout, err = readTimeout(given); err != nil {
		return w, err
	}
	w.request.Subject = c.R.PathValue("subject")
	var need qos.Requirement
	for _, name := range slices.Sorted(maps.Keys(given)) {
		err = cmp.Or(err, w.set(&need, name, given[name]))
	}
	if err = cmp.Or(subject.CheckPattern(w.request.Subject), err, need.Check()); err != nil {
		return w, Refuse(api.CodeBadRequest, "%v", err)
	}
	w.request.Require, w.durable = need.Values(), w.request.Name != "" && need.Delivery != qos.AtMostOnce
	// A browser repeats the parameters when it reconnects, and adds the header.
	lastID := cmp.Or(c.R.Header.Get("Last-Event-ID"), given["last-event-id"])
	switch w.resumes = lastID != ""; {
	case w.durable && hidesItsSite(c.R) && c.R.Referer() == "":
		return w, errOtherSite
	case w.durable:
		w.request.Window = api.MaxWindow
		w.request.Processed, err = receiptsOf(lastID)
	case w.resumes && lastID != noEventID:
		err = Refuse(api.CodeBadRequest, "only a durable subscription can be resumed; give it a name and a delivery guarantee, or leave Last-Event-ID out")
	}
	return w, err
}

func (w *wish) set(need *qos.Requirement, name, value string) (err error) {
	switch name {
	case "timeout", "last-event-id":
	case "name":
		w.request.Name = value
		return identity.CheckName(value)
	case "count":
		if w.count, err = strconv.Atoi(value); err != nil || w.count < 1 {
			return errors.New("count is no positive number; give 1 or more")
		}
	case "notices":
		if w.namedNotices = value == "events"; !w.namedNotices && value != "comments" {
			return errors.New("notices is neither comments nor events; give one of them")
		}
	case "signed-by": // in the order of `weir sub`, which may then take a durable subscription over
		return need.Set(name, strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(value, ","))), ","))
	default:
		return need.Set(name, value)
	}
	return nil
}

func subscribe(c *Call) error {
	w, err := readWish(c)
	if err != nil {
		return err
	}
	if c.R.Method == http.MethodHead {
		return c.beginStream().flush()
	}
	g := c.gateway
	if !g.streams.take(1) {
		return Refuse(api.CodeLimit, "the node serves %d streams already; try again, or let one stream take several subjects with wildcards", maxStreams)
	}
	defer g.streams.give(1)
	ctx, end := context.WithCancelCause(c.R.Context())
	defer end(nil)
	if w.request.Name != "" {
		release, err := g.holders.claim(ctx, c, w, end)
		if err != nil {
			return err
		}
		defer release()
	}

	conn, err := c.Conn()
	if err != nil {
		return err
	}
	verdicts := make(chan api.Verdict, maxVerdicts)
	opening, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	options := inbox.Options{Request: w.request, Durable: w.durable, Advised: func(v api.Verdict) {
		select {
		case verdicts <- v:
		default: // the reader has stalled, and `weir why` has them all
		}
	}}
	if !w.durable {
		options.Resubscribed = func() { end(errFellBehind) }
	}
	events, err := g.rack.Open(opening, conn, options)
	if err != nil {
		return err
	}
	defer events.Close()
	// The ids of this stream leave out what the last one's covered, so that should be on disk first.
	confirming, cancel := context.WithTimeout(ctx, confirmWait)
	defer cancel()
	_ = events.Flush(confirming)

	f := feed{wish: w, stream: c.beginStream(), events: events, verdicts: verdicts, sent: cursor{}, mostBytes: g.node.mostUnacknowledged()}
	defer f.stream.hurryAfter(ctx)()
	return f.run(ctx)
}

// mostUnacknowledged is less than the node's window, which counts an event's bytes differently, and leaves room in a small store.
func (n Node) mostUnacknowledged() int64 { return min(api.MaxWindowBytes/8*7, n.StoreBytes/4) }

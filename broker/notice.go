package broker

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/mesh"
)

// noticePriority is above readings and below alarms.
const noticePriority = 8

// publishNotice logs a change in the mesh, and publishes it as a CloudEvent.
func (c *core) publishNotice(notice mesh.Notice) {
	kind := strings.ToLower(string(notice.Kind))
	level, logged := slog.LevelInfo, []slog.Attr{slog.String("peer", notice.Peer)}
	if notice.Kind == mesh.PeriodMissed {
		logged = []slog.Attr{slog.String("source", notice.Source), slog.String("subject", notice.Subject)}
	}
	if notice.Reason != "" {
		level, logged = slog.LevelWarn, append(logged, slog.String("reason", notice.Reason))
	}
	if message := strings.ReplaceAll(kind, ".", " "); notice.Kind == mesh.PeriodMissed {
		c.warn(message, logged...) // a plant's publishers may all stop at once
	} else {
		c.log.LogAttrs(context.Background(), level, message, logged...)
	}

	source, now := "//"+c.name, c.wall().UTC().Format(time.RFC3339Nano)
	header := attrs.AppendOpenHeader(nil, nil, nil)
	for _, attribute := range [...][2]string{
		{"specversion", "1.0"}, {"type", "weir." + kind}, {"source", source}, {"id", rand.Text()},
		{"time", now}, {"datacontenttype", "application/json"},
		{"priority", strconv.Itoa(noticePriority)},
	} {
		header = attrs.AppendHeader(header, "ce-"+attribute[0], attribute[1])
	}
	e := &event.Event{
		Profile: event.Profile{Priority: noticePriority}, Publisher: event.PublisherOf([]byte(source)),
		Subject: api.EventPrefix + string(notice.Kind) + "." + c.name, Header: append(header, "\r\n"...),
		Body: toJSON(api.Notice{Node: c.name, Peer: notice.Peer, Source: notice.Source, Subject: notice.Subject, Reason: notice.Reason}),
	}
	// Nobody asked for these, so they count as events only if someone listens.
	listens, elsewhere := c.mesh.Wanted(e.Subject)
	if listens {
		c.tell(leaf.Message{Subject: e.Subject, Header: e.Header, Body: e.Body})
	}
	if listens || elsewhere {
		c.mesh.Take(c.now, e, false)
		c.mesh.Publish(e, &mesh.Offered{Source: []byte(source), Time: []byte(now), Wall: c.wall()})
	}
}

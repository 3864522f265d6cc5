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
	"github.com/weir-mesh/weir/internal/mesh"
)

// noticePriority is above readings and below alarms.
const noticePriority = 8

// publishNotice logs a change in the mesh, and publishes it as a CloudEvent.
func (c *core) publishNotice(notice mesh.Notice) {
	kind := strings.ToLower(string(notice.Kind))
	level, logged := slog.LevelInfo, []slog.Attr{}
	for _, field := range [...][2]string{{"peer", notice.Peer}, {"source", notice.Source}, {"subject", notice.Subject}, {"name", notice.Name}, {"reason", notice.Reason}} {
		if field[1] != "" {
			logged = append(logged, slog.String(field[0], field[1]))
		}
	}
	switch {
	case notice.Kind == mesh.StoreDamaged || notice.Kind == mesh.StoreFull:
		level = slog.LevelError
	case notice.Reason != "":
		level = slog.LevelWarn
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
		Body: toJSON(api.Notice{Node: c.name, Peer: notice.Peer, Source: notice.Source, Subject: notice.Subject, Name: notice.Name, Reason: notice.Reason}),
	}
	// Nobody asked for these, so they count as events only if someone listens.
	listens, elsewhere := c.mesh.Wanted(e.Subject)
	if listens {
		c.fanOut(e, c.seatsFor(e.Subject))
	}
	if listens || elsewhere {
		c.mesh.Take(c.now, e, false)
		c.mesh.Publish(e, &mesh.Offered{Source: []byte(source), Time: []byte(now), Wall: c.wall()})
	}
}

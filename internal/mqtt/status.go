package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
)

const (
	maxListedClients = 1000
	// maxListedBytes bounds the text of the clients that Status lists, and again of their subscriptions, so that it fits a reply.
	maxListedBytes = 32 << 10
	// listedExtra is about what JSON adds to a subscription.
	listedExtra = 16
)

// Status describes the clients of the users that shown is true of, and counts all.
func (s *Server) Status(shown func(user string) bool) *api.MQTT {
	own, copies := s.retained.Usage()
	status := &api.MQTT{Retained: own.Messages, Copies: copies.Messages}
	status.Refusals = slices.DeleteFunc(slices.Clone(s.refusals), func(r api.MQTTRefusal) bool { return !shown(r.User) })
	var listed []*session
	for _, ses := range s.sessions {
		if ses.conn != nil {
			status.Connected++
		} else {
			status.Away++
		}
		if shown(ses.user) {
			listed = append(listed, ses)
		}
	}
	slices.SortFunc(listed, func(a, b *session) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.user, b.user)) })
	clientBytes, filterBytes := 0, 0
	for _, ses := range listed[:min(len(listed), maxListedClients)] {
		if clientBytes += len(ses.id) + len(ses.user); clientBytes > maxListedBytes {
			break
		}
		client := api.MQTTClient{ID: ses.id, User: ses.user, Connected: ses.conn != nil, Persistent: ses.persistent, Filters: len(ses.filters)}
		for _, text := range slices.Sorted(maps.Keys(ses.filters)) {
			f := ses.filters[text]
			names := f.names()
			if filterBytes += len(text) + len(names)*len(names[0]) + listedExtra; filterBytes > maxListedBytes {
				break
			}
			client.Subscriptions = append(client.Subscriptions, api.MQTTSubscription{Filter: text, QoS: int(f.qos), Names: names})
		}
		status.Clients = append(status.Clients, client)
	}
	return status
}

// Dropped counts the events that the mesh has not.
func (s *Server) Dropped() *drop.Counts { return &s.dropped }

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "?")
}

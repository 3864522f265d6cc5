package nodeconn

import (
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

// followHolder is for a client of a cluster that nodes are attached to. Its connection outlasts
// the node that serves it, so it makes a new one when another takes over. All
// that follows a lost connection then happens, such as subscribing again.
func followHolder(nc *nats.Conn) {
	if hasJetStream, _ := nc.ConnectedServerJetStream(); !hasJetStream && nc.ConnectedClusterName() == "" {
		return // a node's own server has neither
	}
	var term string
	_, _ = nc.Subscribe(api.SubjectHolder, func(msg *nats.Msg) { // it fails only if the connection is closed
		var h api.Holder
		if json.Unmarshal(msg.Data, &h) != nil || h.Term == term {
			return
		}
		if h.New || term != "" {
			_ = nc.ForceReconnect() // likewise
		}
		term = h.Term
	})
}

package cluster

import (
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

const (
	// capturePrefix comes before the subject of an event that is published for a stream.
	capturePrefix = "$WEIR.CAPTURE."
	// returnPrefix starts the reply subject of a request that came through the mesh.
	returnPrefix = nats.InboxPrefix + "weir."
	// viaPrefix makes an inbox of a reply subject that the cluster has mapped.
	viaPrefix = nats.InboxPrefix + "weir-via."
	// The border's own inboxes get the node's answer to its last request, the answers that nobody needs, and Bypass.
	borderPrefix = nats.InboxPrefix + "weir-border."
	flushedInbox = borderPrefix + "flushed"
	unheardInbox = borderPrefix + "unheard"
	bypassInbox  = borderPrefix + "bypass"
)

func isInbox(name string) bool { return strings.HasPrefix(name, nats.InboxPrefix) }
func isAPI(name string) bool   { return strings.HasPrefix(name, api.Prefix) }

// isMappedReply is true of what NATS puts in place of a reply subject that comes from another account or through a gateway.
func isMappedReply(name string) bool {
	return strings.HasPrefix(name, "_R_.") || strings.HasPrefix(name, "_GR_.") || strings.HasPrefix(name, "$GR.")
}

// isClustersOwn is true of the subjects and patterns that never cross, either way.
func isClustersOwn(name string) bool {
	return strings.HasPrefix(name, "$") && !strings.HasPrefix(name, "$WEIR.") || strings.HasPrefix(name, capturePrefix) || isMappedReply(name)
}

package broker

import (
	"errors"

	"github.com/weir-mesh/weir/internal/api"
)

func (c *core) serveRevoke(api.RevokeRequest, string) error {
	return errors.New("this node has no credentials, so it has no use for a revocation list; ask one that runs with --creds")
}

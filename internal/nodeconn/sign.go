package nodeconn

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/signing"
)

// How long a signature lasts if its event has no validity or expirytime. A
// guaranteed event may wait for a subscriber that is away.
const (
	signatureLifetime           = 10 * time.Minute
	guaranteedSignatureLifetime = 30 * 24 * time.Hour
)

// Sign signs msg as of now, unless key is nil. Its error wraps natsevent.ErrInvalid.
func Sign(key *signing.PrivateKey, msg *nats.Msg, guaranteed bool) error {
	if key == nil {
		return nil
	}
	lifetime := signatureLifetime
	if guaranteed {
		lifetime = guaranteedSignatureLifetime
	}
	if err := key.Sign(msg, time.Now(), lifetime); err != nil {
		return fmt.Errorf("%w: %w", natsevent.ErrInvalid, err)
	}
	return nil
}

package gateway

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// leaveWait is for a client that has just closed its stream, and may not have been seen to.
const leaveWait = 2 * time.Second

var errTakenOver = Refuse(api.CodeConflict, "another stream has resumed this subscription; give each client a name of its own")

// holders knows which stream has each name, since a client often learns of a broken connection long before the node does.
type holders struct {
	mu     sync.Mutex
	byName map[holding]*holder
}

// holding has the user, so that none learns of another's streams. The node refuses a name that two of them use.
type holding struct{ user, name string }

type holder struct {
	request api.SubRequest
	end     context.CancelCauseFunc
	gone    chan struct{}
}

// claim ends the stream that has the name, if the new one resumes it.
func (h *holders) claim(ctx context.Context, c *Call, w wish, end context.CancelCauseFunc) (release func(), err error) {
	key, mine := holding{c.User, w.request.Name}, &holder{w.request, end, make(chan struct{})}
	for {
		other := h.seat(key, mine)
		if other == nil {
			return func() { h.leave(key, mine) }, nil
		}
		var refusal <-chan time.Time
		if w.resumes && other.request.Subject == w.request.Subject && maps.Equal(other.request.Require, w.request.Require) {
			other.end(errTakenOver)
		} else {
			refusal = time.After(leaveWait)
		}
		select {
		case <-other.gone:
		case <-refusal:
			return nil, Refuse(api.CodeConflict, "another stream has the name %q; close it, resume it with a Last-Event-ID, or choose another name", key.name)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// seat returns who has the name, unless that is now mine.
func (h *holders) seat(key holding, mine *holder) (other *holder) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if other = h.byName[key]; other == nil {
		h.byName[key] = mine
	}
	return other
}

func (h *holders) leave(key holding, mine *holder) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byName, key)
	close(mine.gone)
}

package signing

import (
	"fmt"
	"slices"
	"time"
)

// Memory remembers the signatures that a node's subscriptions have accepted, so
// that none is accepted twice. What it has to forget, it makes up for by refusing
// all that the same key signed no later. It is not safe for concurrent use.
type Memory struct {
	capacity        int
	latest, earlier map[ReplayKey]*remembered
	// Of what was signed up to floor, or up to its signer's floor, nothing is known.
	floor  time.Time
	floors map[PublicKey]time.Time
}

type remembered struct {
	signer   PublicKey
	signedAt time.Time
	seenAt   time.Duration
	by       []uint64
}

// Subscriber is a subscription that began at a time on the node's monotonic clock.
type Subscriber struct {
	ID    uint64
	Began time.Duration
	// Durable keeps its own record of what it has had, and may get events from before the memory began.
	Durable bool
}

// NewMemory knows nothing from before since. It holds between capacity and twice as many signatures.
func NewMemory(capacity int, since time.Time) *Memory {
	return &Memory{capacity: capacity, latest: map[ReplayKey]*remembered{}, floor: since, floors: map[PublicKey]time.Time{}}
}

// ErrReplayed is the failure of an event that has come before.
var ErrReplayed = &Failure{Replayed, "it is a replay: the same signed event came before; sign it anew to send it again"}

// Admit returns a *Failure if the subscriber has had the event, or if the node
// had it before the subscriber began: to start a consumer again is no way in for a replay.
func (m *Memory) Admit(v Verified, to Subscriber, now time.Duration) error {
	r := m.latest[v.Key]
	if r == nil {
		r = m.earlier[v.Key]
	}
	switch {
	case r != nil && (r.seenAt < to.Began || !to.Durable && slices.Contains(r.by, to.ID)):
		return ErrReplayed
	case r != nil:
		if !to.Durable {
			r.by = append(r.by, to.ID)
		}
		return nil
	case !to.Durable && (!v.SignedAt.After(m.floor) || !v.SignedAt.After(m.floors[v.Signer])):
		return &Failure{Replayed, fmt.Sprintf("it may be a replay: it was signed at %s, which is before this node's memory begins; sign it anew, and check the publisher's clock",
			stamp(v.SignedAt))}
	}
	if len(m.latest) >= m.capacity {
		m.forgetEarlier()
	}
	m.latest[v.Key] = &remembered{v.Signer, v.SignedAt, now, []uint64{to.ID}}
	return nil
}

func (m *Memory) forgetEarlier() {
	for _, r := range m.earlier {
		if r.signedAt.After(m.floors[r.signer]) {
			m.floors[r.signer] = r.signedAt
		}
	}
	if len(m.floors) > m.capacity {
		for _, floor := range m.floors {
			if floor.After(m.floor) {
				m.floor = floor
			}
		}
		clear(m.floors)
	}
	m.earlier, m.latest = m.latest, map[ReplayKey]*remembered{}
}

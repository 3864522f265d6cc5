package signing

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/minheap"
)

// Memory remembers signatures until they expire, so that none is accepted
// twice. It is not safe for concurrent use.
type Memory struct {
	capacity int
	keys     map[ReplayKey]*remembered
	byExpiry minheap.Heap[*remembered]
	// forgotten is the latest expiry of a key that was dropped. If the clock
	// goes back, what expires by then is in date again, and may be a replay.
	forgotten time.Time
}

// Entry is one remembered signature.
type Entry struct {
	Key     ReplayKey
	Expires time.Time
}

// Snapshot is all that a Memory needs to outlast a restart.
type Snapshot struct {
	Entries   []Entry // soonest to expire first
	Forgotten time.Time
}

type remembered struct {
	minheap.Place
	Entry
}

func (r *remembered) Before(other *remembered) bool { return r.Expires.Before(other.Expires) }

// NewMemory holds up to capacity signatures, in about 100 bytes each.
func NewMemory(capacity int) *Memory {
	return &Memory{capacity: capacity, keys: make(map[ReplayKey]*remembered)}
}

// Len counts the remembered signatures.
func (m *Memory) Len() int { return len(m.keys) }

// Admit remembers a signature, or returns a *Failure if it came before or cannot be remembered.
func (m *Memory) Admit(key ReplayKey, expires, now time.Time) error {
	m.Expire(now)
	switch {
	case m.keys[key] != nil:
		return &Failure{Replayed, "it is a replay: the same signed event came before; sign it anew to send it again"}
	case !now.Before(expires):
		return &Failure{Expired, fmt.Sprintf("its signature expired at %s; give it a longer validity", stamp(expires))}
	case !expires.After(m.forgotten):
		return &Failure{Expired, fmt.Sprintf("its signature ends at %s, and the clock here has been past that before; check the clock", stamp(expires))}
	case len(m.keys) >= m.capacity:
		return &Failure{Full, fmt.Sprintf("%d signatures are remembered against replays, and there is no room for more; give signed events a shorter validity", len(m.keys))}
	}
	m.add(Entry{key, expires})
	return nil
}

// Expire drops what has expired. Admit does that too.
func (m *Memory) Expire(now time.Time) {
	for m.byExpiry.Len() > 0 && !now.Before(m.byExpiry.First().Expires) {
		m.dropFirst()
	}
}

// Snapshot lists the memory.
func (m *Memory) Snapshot() Snapshot {
	s := Snapshot{Entries: make([]Entry, 0, len(m.keys)), Forgotten: m.forgotten}
	for _, r := range m.keys {
		s.Entries = append(s.Entries, r.Entry)
	}
	slices.SortFunc(s.Entries, func(a, b Entry) int { return cmp.Or(a.Expires.Compare(b.Expires), bytes.Compare(a.Key[:], b.Key[:])) })
	return s
}

// Restore adds a snapshot. If that is more than fits, the entries that expire
// soonest go, and whatever expires as soon as they do is refused.
func (m *Memory) Restore(s Snapshot) {
	m.forget(s.Forgotten)
	for _, e := range s.Entries {
		if m.keys[e.Key] == nil {
			m.add(e)
		}
		if len(m.keys) > m.capacity {
			m.dropFirst()
		}
	}
}

func (m *Memory) add(e Entry) {
	r := &remembered{Entry: e}
	m.keys[e.Key] = r
	m.byExpiry.Put(r)
}

func (m *Memory) dropFirst() {
	r := m.byExpiry.Pop()
	delete(m.keys, r.Key)
	m.forget(r.Expires)
}

func (m *Memory) forget(until time.Time) {
	if until.After(m.forgotten) {
		m.forgotten = until
	}
}

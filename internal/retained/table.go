// Package retained keeps MQTT's retained messages. Each stays at the node where
// it was set. Other nodes fetch it when a client of theirs subscribes, keep a
// copy in memory, and from then on ask only for what has changed.
//
// It is a core: it does no I/O and reads no clock.
package retained

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// MaxPayloadBytes keeps one message from holding up a thin link's other QMEvents for long.
const MaxPayloadBytes = 128 << 10

// DefaultLimit is for Config.Limit.
var DefaultLimit = Usage{Messages: 1 << 16, Bytes: 32 << 20}

// The reasons for which a message cannot be retained.
var (
	ErrFull     = errors.New("the node holds as many retained messages as it can")
	ErrTooLarge = fmt.Errorf("a retained message may have %d KiB; publish it without retain, or in parts", MaxPayloadBytes>>10)
)

// Usage counts messages, cleared ones too, and the bytes of their subjects and payloads.
type Usage struct{ Messages, Bytes int }

// Config is fixed for the life of a Table. Its functions must not call the Table.
type Config struct {
	// Epoch is random.
	Epoch uint64
	// Limit bounds the node's own messages, and again its copies.
	Limit Usage
	// Send takes talk to another node's Hear, or loses it.
	Send func(node string, talk []byte)
	// Changed says that Own has changed for a subject.
	Changed func(subject string)
	// Shed says that there was no room for a copy.
	Shed func()
}

// Message is the latest on its subject. With no Payload it says that there is none.
type Message struct {
	Subject, Group string
	Payload        []byte
	QoS            byte
	Stamp          int64
	// Expires is event.Never if it has no validity.
	Expires time.Duration
}

func (m *Message) holds(now time.Duration) bool { return len(m.Payload) > 0 && now <= m.Expires }

// Encode gives the message as it is now.
func (m *Message) Encode(now time.Duration) *wire.Retained {
	r := &wire.Retained{Subject: m.Subject, Stamp: m.Stamp}
	if m.holds(now) {
		r.Payload, r.Qos, r.Group = m.Payload, uint32(m.QoS), m.Group
		if m.Expires != event.Never {
			r.ValidForUs = max(wire.Micros(m.Expires-now), 1)
		}
	}
	return r
}

// Decode takes a message that was encoded at a time.
func Decode(r *wire.Retained, at time.Duration) Message {
	m := Message{Subject: r.Subject, Group: r.Group, Payload: r.Payload, QoS: byte(min(r.Qos, 2)), Stamp: r.Stamp, Expires: event.Never}
	if r.ValidForUs > 0 {
		m.Expires = at + wire.Duration(r.ValidForUs)
	}
	return m
}

type entry struct {
	Message
	// from is nil if it was set at this node.
	from *holder
	// By the table's count, it came at changed, and its node last vouched for it at confirmed.
	changed, confirmed uint64
	// clears is set if it has no payload, and took the place of one that had.
	clears bool
}

func (e *entry) isNews(now time.Duration) bool { return e.clears || e.holds(now) }

// Table is one node's retained messages, and its copies of others'.
type Table struct {
	config      Config
	entries     map[string]*entry
	tree        subject.Trie[*entry]
	own, copies Usage
	// count rises with everything that happens, and so orders it.
	count     uint64
	epoch     uint64
	lastStamp int64
	// Room is made at most once in tidyEvery.
	tidyOwnAt, tidyCopiesAt time.Duration

	holders map[string]*holder
	wants   map[string]map[*Want]struct{}
	// wanted holds the keys of wants.
	wanted   subject.Trie[string]
	settling map[*Want]struct{}
}

const tidyEvery = time.Second

// New is an empty table.
func New(config Config) *Table {
	return &Table{
		config: config, epoch: config.Epoch, entries: map[string]*entry{},
		holders: map[string]*holder{}, wants: map[string]map[*Want]struct{}{}, settling: map[*Want]struct{}{},
	}
}

func (t *Table) next() uint64 {
	t.count++
	return t.count
}

// Usage is what the table holds.
func (t *Table) Usage() (own, copies Usage) { return t.own, t.copies }

func (t *Table) usageOf(from *holder) *Usage {
	if from == nil {
		return &t.own
	}
	return &t.copies
}

func (t *Table) fits(from *holder, name string, payloadBytes int) bool {
	u := *t.usageOf(from)
	if old := t.entries[name]; old != nil && t.usageOf(old.from) == t.usageOf(from) {
		return payloadBytes <= len(old.Payload) || u.Bytes+payloadBytes-len(old.Payload) <= t.config.Limit.Bytes
	}
	return u.Messages < t.config.Limit.Messages && u.Bytes+len(name)+payloadBytes <= t.config.Limit.Bytes
}

// Reserve returns the Stamp for a message that is about to be Set, or says why it cannot be.
func (t *Table) Reserve(now time.Duration, wall time.Time, name string, payloadBytes int) (stamp int64, err error) {
	if payloadBytes > MaxPayloadBytes {
		return 0, ErrTooLarge
	}
	if !t.fits(nil, name, payloadBytes) && now >= t.tidyOwnAt {
		t.tidyOwnAt = now + tidyEvery
		for _, e := range t.entries {
			if e.from == nil && !e.holds(now) {
				t.remove(e)
				t.epoch++
			}
		}
	}
	if !t.fits(nil, name, payloadBytes) {
		return 0, fmt.Errorf("%w, %d or %d MiB; clear some by retaining an empty payload on their topics", ErrFull, t.config.Limit.Messages, t.config.Limit.Bytes>>20)
	}
	t.lastStamp = max(wall.UnixNano(), t.lastStamp+1)
	if old := t.entries[name]; old != nil {
		t.lastStamp = max(t.lastStamp, old.Stamp+1)
	}
	return t.lastStamp, nil
}

// Set takes a message of this node's, unless the table has a later one.
func (t *Table) Set(m Message) {
	if old := t.entries[m.Subject]; old == nil || m.Stamp > old.Stamp {
		t.put(nil, m)
	}
}

// Overhear takes another node's message, which has come as an event for a subscription.
func (t *Table) Overhear(now time.Duration, w *Want, node string, m Message) {
	h := t.holder(node)
	t.learn(now, h, m)
	if w.heard != nil && !w.heard[h] && len(w.had) < t.config.Limit.Messages {
		w.had[m.Subject] = m.Stamp
	}
}

// learn returns the entry if it is new.
func (t *Table) learn(now time.Duration, from *holder, m Message) *entry {
	old := t.entries[m.Subject]
	switch {
	case len(m.Payload) > MaxPayloadBytes:
		return nil
	case old != nil && m.Stamp <= old.Stamp:
		if old.from == from && m.Stamp == old.Stamp {
			old.confirmed = t.next()
		}
		return nil
	case !t.fits(from, m.Subject, len(m.Payload)) && now >= t.tidyCopiesAt:
		t.tidyCopiesAt = now + tidyEvery
		t.forgetUnwanted()
	}
	if t.fits(from, m.Subject, len(m.Payload)) {
		return t.put(from, m)
	}
	if old = t.entries[m.Subject]; old != nil {
		t.remove(old)
	}
	from.incomplete = true
	t.config.Shed()
	return nil
}

func (t *Table) put(from *holder, m Message) *entry {
	e := &entry{Message: m, from: from, changed: t.next(), confirmed: t.count}
	if old := t.entries[m.Subject]; old != nil {
		e.clears = len(m.Payload) == 0 && (old.clears || len(old.Payload) > 0)
		t.remove(old)
	}
	t.entries[m.Subject] = e
	t.tree.Add(m.Subject, e)
	t.account(e, 1)
	return e
}

func (t *Table) remove(e *entry) {
	delete(t.entries, e.Subject)
	t.tree.Remove(e.Subject, e)
	t.account(e, -1)
}

func (t *Table) account(e *entry, sign int) {
	u := t.usageOf(e.from)
	u.Messages, u.Bytes = u.Messages+sign, u.Bytes+sign*(len(e.Subject)+len(e.Payload))
	if e.from == nil {
		t.config.Changed(e.Subject)
	}
}

// Own is the message that was set here, or nil if there is none or another node's has replaced it.
func (t *Table) Own(name string) *Message {
	if e := t.entries[name]; e != nil && e.from == nil {
		return &e.Message
	}
	return nil
}

// Get is nil unless a subject has a valid message, or one that has cleared it.
func (t *Table) Get(now time.Duration, name string) *Message {
	if e := t.entries[name]; e != nil && e.isNews(now) {
		return &e.Message
	}
	return nil
}

// within lists the entries that a pattern covers and keep is true of, the oldest first.
func (t *Table) within(pattern string, keep func(*entry) bool) []*entry {
	return inOrder(slices.DeleteFunc(t.tree.Within(pattern, nil), func(e *entry) bool { return !keep(e) }))
}

func inOrder(entries []*entry) []*entry {
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.changed, b.changed) })
	return slices.Compact(entries)
}

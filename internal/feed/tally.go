package feed

import (
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// Tally counts the guaranteed events that the node has stored. Of those,
// Duplicates it had stored before, and Unowed no durable subscription waits for.
type Tally struct{ Stored, Duplicates, Unowed int64 }

// Acknowledgement is the node's answer to one guaranteed event.
type Acknowledgement struct {
	Subject string `json:"subject"`
	ID      string `json:"id"`
	api.Stored
}

// Tally must not be called from another goroutine while the feed runs.
func (f *Feed) Tally() Tally { return f.tally }

func (f *Feed) noteStored(msg *nats.Msg, stored api.Stored) {
	f.tally.Stored++
	switch {
	case stored.Duplicate:
		f.tally.Duplicates++
	case stored.Owed == 0:
		if f.tally.Unowed++; f.tally.Unowed == 1 && f.Persist { // its end may be far off
			f.Warn("no durable subscription waits for the events on " + msg.Subject + " yet")
		}
	}
	if f.Acknowledged != nil {
		f.Acknowledged(Acknowledgement{Subject: msg.Subject, ID: natsevent.Attribute(msg, "id"), Stored: stored})
	}
}

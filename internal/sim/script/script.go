// Package script reads what is to happen to a simulated mesh: one action a line, each with its time.
package script

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/qos"
)

// The limits on a Script.
const (
	MaxBytes = 1 << 20
	MaxSteps = 10_000
	// MaxEvents bounds what all its lines publish together.
	MaxEvents = 1_000_000
	// MaxTime bounds a step's time, and how long one goes on publishing.
	MaxTime = 24 * time.Hour
)

// Script is in order of time.
type Script []Step

// Step is one line.
type Step struct {
	Line int
	// Text is the line without its time and comment.
	Text   string
	At     time.Duration
	Action Action
}

// Action is one of this package's types. All but Subscribe and Publish are faults.
type Action interface{ action() }

// Ends names a link. Its zero value stands for every link.
type Ends struct{ A, B string }

// Nodes are either named, or a Share of those that run, which the seed picks.
type Nodes struct {
	Names []string
	Share float64
}

// Cut stops a link. Unless it is Closed, neither end is told.
type Cut struct {
	Ends
	Closed bool
}

// Heal undoes a Cut or a Partition.
type Heal struct{ Ends }

// Loss has a link lose a Share of its packets.
type Loss struct {
	Ends
	Share float64
}

// Delay changes a link's delay each way.
type Delay struct {
	Ends
	Delay time.Duration
}

// Partition silently cuts the links between some nodes and all others. A Share is contiguous.
type Partition struct{ Nodes }

// Crash stops nodes without a word.
type Crash struct{ Nodes }

// Leave stops nodes as SIGTERM does.
type Leave struct{ Nodes }

// Restart starts nodes again, or with no Names all that have stopped. One that runs crashes first.
type Restart struct{ Names []string }

// Join starts a new node, which dials its Peers.
type Join struct {
	Node  string
	Peers []Peer
}

// Peer is the far end of a new link.
type Peer struct {
	Name  string
	Delay time.Duration
}

// Subscribe starts a subscriber, which comes back whenever its node does.
type Subscribe struct {
	Node, Subject, Name string
	Need                qos.Requirement
}

// Publish sends Count events, one Every so often.
type Publish struct {
	Node, Subject, Source string
	// Data is each event's body. Without it that is {"value":N}, from 1, padded to Size.
	Data  string
	Size  int
	Count int
	Every time.Duration
	Offer qos.Offer
}

func (Cut) action()       {}
func (Heal) action()      {}
func (Loss) action()      {}
func (Delay) action()     {}
func (Partition) action() {}
func (Crash) action()     {}
func (Leave) action()     {}
func (Restart) action()   {}
func (Join) action()      {}
func (Subscribe) action() {}
func (Publish) action()   {}

// Guaranteed reports whether the nodes need stores.
func (s Script) Guaranteed() bool {
	return slices.ContainsFunc(s, func(step Step) bool {
		switch a := step.Action.(type) {
		case Subscribe:
			return a.Need.Delivery > qos.AtMostOnce
		case Publish:
			return a.Offer.Delivery > qos.AtMostOnce
		}
		return false
	})
}

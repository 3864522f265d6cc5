package qos

import "time"

// Rule names one of the four rules.
type Rule string

// The rules, in the order in which they apply.
const (
	GD  Rule = "gd"
	PS  Rule = "ps"
	App Rule = "app"
	Net Rule = "net"
)

// State is what becomes of a publisher's events for one subscription.
type State int

// The states.
const (
	Delivering State = iota
	// Standby is a publisher that would do, but is muted while a better one sends.
	Standby
	Rejected
)

// String is the state's name in `weir why`.
func (s State) String() string {
	switch s {
	case Delivering:
		return "delivering"
	case Standby:
		return "standby"
	default:
		return "rejected"
	}
}

// Verdict is what a rule decides. Its zero value is no objection.
type Verdict struct {
	State State
	Rule  Rule
	// Cause is a fixed word for the kind of reason, such as "max-latency".
	Cause string
	// Reason is for people, and names the two values that did not fit.
	Reason string
}

// Path is the state of the way from a publisher's node to a subscriber's.
type Path struct {
	Exists bool
	Links  int
	// Delay is one way, without queueing.
	Delay time.Duration
	// Bandwidth is the thinnest link's, in bytes a second, or 0 if not measured.
	Bandwidth int64
	// Cost is the sum of the links' configured costs.
	Cost int64
	// LeavesGroup is set if the events are confidential, and the subscriber's node is not in their group.
	LeavesGroup bool
}

// distance counts a millisecond for each link, so that on a local network,
// where delays are mostly noise, fewer hops are nearer.
func (p Path) distance() time.Duration { return p.Delay + time.Duration(p.Links)*time.Millisecond }

// Facts are what the publisher's node finds out about one event.
type Facts struct {
	// Age is how long before its node took it the event happened.
	Age time.Duration
	// FilteredOut is set if the subscriber's filter is false, and FilterFault if it fails.
	FilteredOut bool
	FilterFault error
}

// Candidate is one of a subject's redundant publishers.
type Candidate struct {
	Name string
	// Quality is the recent mean of its events' scores.
	Quality float64
	Path    Path
}

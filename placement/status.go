package placement

import "time"

// A reason is why the overlay gave up on a message.
type reason uint8

const (
	malformed  reason = iota // a neighbour broke the protocol
	unreadable               // a relayed offer, signal or course made no sense
	stale                    // its link or its virtual link had ended
	noRoute                  // no known path led on
	tooFar                   // it ran out of hops or of room
	full                     // a table or an offer had no room
	unanswered               // a contact or a search timed out
	expired                  // a link's state was not renewed
	outOfStep                // a renewal did not match a link's state
	numReasons
)

var reasonNames = [numReasons]string{
	"malformed", "unreadable", "stale", "no_route", "too_far", "full", "unanswered", "expired", "out_of_step",
}

// Neighbour is a Delaunay neighbour.
type Neighbour struct {
	Site
	// Path lists the nodes after this one.
	Path  []string
	Delay time.Duration
}

// Status is what an Overlay holds.
type Status struct {
	// Neighbours are those that have answered, by name.
	Neighbours []Neighbour
	// Relayed counts other nodes' virtual links through this one.
	Relayed int
	// StateBytes is all that it holds, counted at its size on the wire.
	StateBytes int
	// Dropped counts the messages that it gave up on, by reason.
	Dropped map[string]uint64
}

// Status returns a copy that the caller owns.
func (o *Overlay) Status() Status {
	const (
		linkBytes  = 32 // two hellos, a delay and the periods
		labelBytes = 6  // a label and a place on the route
		hashBytes  = 8
		holdBytes  = 32
	)
	s := Status{
		StateBytes: o.finder.StateBytes() + o.held.bytes + holdBytes*(len(o.banned)+len(o.shunned)),
		Dropped:    make(map[string]uint64, numReasons),
	}
	for r, name := range reasonNames {
		s.Dropped[name] = o.dropped[r]
	}
	for _, n := range o.star.nodes {
		if n.offer == nil {
			continue
		}
		neighbour := Neighbour{Site: n.public()}
		for _, l := range n.route()[1:] {
			neighbour.Path = append(neighbour.Path, l.name)
			neighbour.Delay += l.delay.Duration()
		}
		s.Neighbours = append(s.Neighbours, neighbour)
	}
	for _, l := range o.links {
		s.StateBytes += len(l.peer) + linkBytes + labelBytes*(len(l.in)+len(l.out))
		for _, c := range l.in {
			if c.to != nil {
				s.Relayed++
			}
		}
	}
	for _, out := range o.outbound {
		s.StateBytes += routeBytes(out.route) + hashBytes
	}
	return s
}

package event

import "slices"

// Route leads to the subscribers on one node. Many events share one, and
// nobody changes it.
type Route struct {
	// Path lists the nodes after this one. It is empty at the destination.
	Path []string
	// Plain is set if the event is for ordinary subscribers.
	Plain bool
	// Queues are the queue groups of which one member gets it.
	Queues []string
	// Subscriptions are the ids of the private subscriptions that get it.
	Subscriptions []uint64
}

// Equal reports whether two routes are the same.
func (r *Route) Equal(s *Route) bool {
	return r == s || r.Plain == s.Plain && slices.Equal(r.Path, s.Path) &&
		slices.Equal(r.Queues, s.Queues) && slices.Equal(r.Subscriptions, s.Subscriptions)
}

// Target is one destination of one event.
type Target struct {
	*Route
	// Seq numbers the event, from 1, among those of its origin and priority
	// for this destination.
	Seq uint64
}

// SameRoutes reports whether two events go to the same subscribers the same way.
func SameRoutes(a, b []Target) bool {
	return slices.EqualFunc(a, b, func(x, y Target) bool { return x.Equal(y.Route) })
}

// Copy is an event bound for one link, with the destinations beyond it.
type Copy struct {
	*Event
	Targets []Target
	// SpanID names the wait for this link in the event's trace, if it is sampled.
	SpanID [8]byte
}

// Package qos holds what a publisher offers, what a subscriber requires, and
// the four rules that connect the two. The rules are in rules.go.
package qos

import (
	"errors"
	"strings"
	"time"
)

// The range of [Offer.Priority], and the priority of an event that names none.
const (
	MinPriority     = 0
	DefaultPriority = 4
	MaxPriority     = 9
)

var (
	// ErrMalformed is wrapped by the error for a value that cannot be read.
	ErrMalformed = errors.New("malformed QoS")
	// ErrUnsupported is wrapped by the error for QoS that this release would not enforce.
	ErrUnsupported = errors.New("unsupported QoS")
)

// Offer is the QoS of one event. Each field stands for the CloudEvents
// extension attribute of the same name in lower case.
type Offer struct {
	// Priority orders events on every link: higher goes first and is shed last.
	Priority int
	// MaxLatency picks the path, and orders events within a priority. A later
	// delivery is counted as late. Zero is no budget.
	MaxLatency time.Duration
	// Validity is how long the event may be delivered after its node took it.
	// Zero is for ever.
	Validity time.Duration
	// ExpiryTime ends the validity at a time on the clock of the publisher's node.
	ExpiryTime time.Time
	// Supersede lets a newer event of the same subject and source take this
	// one's place in a queue.
	Supersede bool
	// Delivery above AtMostOnce has the event stored, and kept until its subscribers have it.
	Delivery Delivery
	// Paths is 2 for a second copy by a disjoint path. Zero is 1.
	Paths int
	// Quality is what the publisher says of its readings. If it says nothing,
	// its node measures completeness and timeliness.
	Quality Quality
	// Period is the longest gap that it promises between events. Zero is no promise.
	Period time.Duration
	// Bandwidth is the most that it will send, in bytes a second. What it
	// sends beyond that is shed first. Zero is no limit.
	Bandwidth int64
	// Confidentiality names the group whose nodes alone can read it.
	Confidentiality string
}

// Set reads one attribute, given in its text form, into the offer. It ignores
// a name that is no QoS attribute, and leaves the offer alone on an error.
func (o *Offer) Set(name, value string) error {
	value = strings.TrimSpace(value)
	switch name {
	case "priority":
		return setInt(&o.Priority, name, value, MinPriority, MaxPriority)
	case "maxlatency":
		return setDuration(&o.MaxLatency, name, value)
	case "validity":
		return setDuration(&o.Validity, name, value)
	case "expirytime":
		t, err := time.Parse(time.RFC3339Nano, value)
		if err != nil || t.IsZero() {
			return malformed(name, value, "an RFC 3339 time such as 2030-01-02T15:04:05Z")
		}
		o.ExpiryTime = t
	case "supersede":
		return setBool(&o.Supersede, name, value)
	case "delivery":
		return o.Delivery.set(name, value)
	case "paths":
		if setInt(&o.Paths, name, value, 1, 2) != nil {
			return malformed(name, value, "1 or 2")
		}
	case "quality":
		return o.Quality.set(name, value)
	case "period":
		return setDuration(&o.Period, name, value)
	case "bandwidth":
		return setRate(&o.Bandwidth, name, value)
	case "confidentiality":
		return setGroup(&o.Confidentiality, name, value)
	}
	return nil
}

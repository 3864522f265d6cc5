// Package qos holds the quality of service that a publisher offers.
package qos

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The range of [Offer.Priority], and the priority of an event that names none.
const (
	MinPriority     = 0
	DefaultPriority = 4
	MaxPriority     = 9
)

// maxDuration keeps sums of durations far from overflow.
const maxDuration = 10 * 365 * 24 * time.Hour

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
	// MaxLatency orders events within a priority. A later delivery is counted
	// as late. Zero is no budget.
	MaxLatency time.Duration
	// Validity is how long the event may be delivered after its node took it.
	// Zero is for ever.
	Validity time.Duration
	// ExpiryTime ends the validity at a time on the clock of the publisher's node.
	ExpiryTime time.Time
	// Supersede lets a newer event of the same subject and source take this
	// one's place in a queue.
	Supersede bool
}

// Set reads one attribute, given in its text form, into the offer. It ignores
// a name that is no QoS attribute, and leaves the offer alone on an error.
func (o *Offer) Set(name, value string) error {
	value = strings.TrimSpace(value)
	switch name {
	case "priority":
		p, err := strconv.Atoi(value)
		if err != nil || p < MinPriority || p > MaxPriority {
			return malformed(name, value, "a whole number from 0 to 9")
		}
		o.Priority = p
	case "maxlatency":
		return setDuration(&o.MaxLatency, name, value)
	case "validity":
		return setDuration(&o.Validity, name, value)
	case "expirytime":
		t, err := time.Parse(time.RFC3339Nano, value)
		if err != nil {
			return malformed(name, value, "an RFC 3339 time such as 2030-01-02T15:04:05Z")
		}
		o.ExpiryTime = t
	case "supersede":
		b, err := strconv.ParseBool(value)
		if err != nil {
			return malformed(name, value, "true or false")
		}
		o.Supersede = b
	case "delivery":
		switch value {
		case "at-most-once":
		case "at-least-once", "exactly-once":
			return unsupported(name, value)
		default:
			return malformed(name, value, "at-most-once, at-least-once or exactly-once")
		}
	case "paths":
		switch value {
		case "1":
		case "2":
			return unsupported(name, value)
		default:
			return malformed(name, value, "1 or 2")
		}
	case "confidentiality", "quality", "period", "bandwidth":
		return unsupported(name, value)
	}
	return nil
}

func setDuration(field *time.Duration, name, value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 || d > maxDuration {
		return malformed(name, value, "a positive duration with its unit, such as 250ms or 2s, of ten years at most")
	}
	*field = d
	return nil
}

func malformed(name, value, want string) error {
	return fmt.Errorf("%w: %s is %.64q; give %s", ErrMalformed, name, value, want)
}

func unsupported(name, value string) error {
	return fmt.Errorf("%w: this release does not enforce %s %.64q; leave the attribute out", ErrUnsupported, name, value)
}

package qos

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Order is the order in which a subscriber gets events.
type Order string

// The orders. By default events come as they arrive.
const (
	// BySource keeps each publisher's order, and waits for a gap.
	BySource Order = "source"
	// ByTime merges all publishers by the events' time attribute.
	ByTime Order = "time"
)

// The limits on a Requirement.
const (
	maxSources    = 100
	maxSigners    = 16
	maxFieldBytes = 256
	maxShareBytes = 1024
	maxSlack      = time.Hour
	leastRate     = 1e-6
)

// Requirement is what a subscriber needs. Each field stands for the flag of
// `weir sub` or `weir work` with the same name, and its zero value requires nothing.
type Requirement struct {
	// MaxLatency admits only a path that can keep it, and only events that did.
	MaxLatency time.Duration
	// WarnLatency prefers such a path, delivers anyway, and reports what is late.
	WarnLatency time.Duration
	// MinBandwidth, in bytes a second, admits only a path whose links all carry it.
	MinBandwidth int64
	// Delivery admits only events that offer at least this guarantee. Above
	// AtMostOnce, it makes a subscription that has a name durable.
	Delivery Delivery
	// Priority, 0 to 9, ranks the subscription among the others on its node,
	// within each priority of events. Nil is 4.
	Priority *int

	// Where is a filter on an event's data, such as `value > 3.5 && unit == "bar"`.
	Where string
	// MaxRate, in events, and MaxBandwidth, in bytes a second, thin the
	// stream. The newest event of each publisher and subject is kept.
	MaxRate      float64
	MaxBandwidth int64
	// Every passes each publisher's latest event on a subject once in this time.
	Every time.Duration
	// Deadband passes only changes of Field, "value" by default, of this much or more.
	Deadband float64
	Field    string

	// Order waits for Slack at most: by default 3 s for BySource and 1 s for ByTime.
	Order Order
	Slack time.Duration

	// MaxAge admits only events whose time is this recent.
	MaxAge time.Duration
	// Period admits only publishers that promise it, and reports when they miss it.
	Period time.Duration
	// MinQuality admits only events that are this good.
	MinQuality Quality
	// Sources admits only the best so many publishers of each subject.
	Sources int

	// Confidential admits only events that are kept within this group, or one
	// inside it. The filter is then shown to no node outside the group.
	Confidential string
	// SignedBy admits only events that one of these publishers' keys signed. It
	// holds the lines of their .pub files, joined by commas.
	SignedBy string

	// Share makes the subscription a pool, as `weir work` does. Of the pools with
	// the same Share, each event goes to one: that with the least expected wait
	// and path delay. It does not go with thinning, Order, Sources or SignedBy.
	Share string
}

// Set reads one requirement, by its flag's name and in its flag's form. It
// leaves the requirement alone on an error.
func (r *Requirement) Set(name, value string) error {
	if name != "where" { // an error's position counts from the start
		value = strings.TrimSpace(value)
	}
	switch name {
	case "max-latency":
		return setDuration(&r.MaxLatency, name, value)
	case "warn-latency":
		return setDuration(&r.WarnLatency, name, value)
	case "min-bandwidth":
		return setRate(&r.MinBandwidth, name, value)
	case "delivery":
		return r.Delivery.set(name, value)
	case "priority":
		var rank int
		if err := setInt(&rank, name, value, MinPriority, MaxPriority); err != nil {
			return err
		}
		r.Priority = &rank
	case "where":
		if strings.TrimSpace(value) == "" {
			return malformed(name, value, "an expression such as value > 3.5")
		}
		r.Where = value
	case "max-rate":
		return setPositive(&r.MaxRate, name, strings.TrimSuffix(value, "/s"))
	case "max-bandwidth":
		return setRate(&r.MaxBandwidth, name, value)
	case "every":
		return setDuration(&r.Every, name, value)
	case "deadband":
		return setPositive(&r.Deadband, name, value)
	case "field":
		if value == "" || len(value) > maxFieldBytes {
			return malformed(name, value, "the name of a member of the data")
		}
		r.Field = value
	case "order":
		if Order(value) != BySource && Order(value) != ByTime {
			return malformed(name, value, "source or time")
		}
		r.Order = Order(value)
	case "slack":
		return setDuration(&r.Slack, name, value)
	case "max-age":
		return setDuration(&r.MaxAge, name, value)
	case "period":
		return setDuration(&r.Period, name, value)
	case "min-quality":
		return r.MinQuality.set(name, value)
	case "sources":
		return setInt(&r.Sources, name, value, 1, maxSources)
	case "confidential":
		return setGroup(&r.Confidential, name, value)
	case "signed-by":
		return setKeys(&r.SignedBy, name, value)
	case "share":
		if value == "" || len(value) > maxShareBytes || !utf8.ValidString(value) {
			return malformed(name, value, "a name of 1,024 bytes at most")
		}
		r.Share = value
	default:
		return fmt.Errorf("%w: this release knows no requirement %.64q; leave it out", ErrUnsupported, name)
	}
	return nil
}

// Values lists what is required, in the form that Set reads.
func (r Requirement) Values() map[string]string {
	values := map[string]string{}
	for name, d := range map[string]time.Duration{
		"max-latency": r.MaxLatency, "warn-latency": r.WarnLatency, "every": r.Every,
		"slack": r.Slack, "max-age": r.MaxAge, "period": r.Period,
	} {
		if d != 0 {
			values[name] = d.String()
		}
	}
	for name, x := range map[string]float64{
		"min-bandwidth": float64(r.MinBandwidth), "max-bandwidth": float64(r.MaxBandwidth),
		"max-rate": r.MaxRate, "deadband": r.Deadband, "sources": float64(r.Sources),
	} {
		if x != 0 {
			values[name] = strconv.FormatFloat(x, 'f', -1, 64)
		}
	}
	for name, text := range map[string]string{
		"where": r.Where, "field": r.Field, "order": string(r.Order), "min-quality": r.MinQuality.String(),
		"confidential": r.Confidential, "signed-by": r.SignedBy, "share": r.Share,
	} {
		if text != "" {
			values[name] = text
		}
	}
	if r.Delivery != AtMostOnce {
		values["delivery"] = r.Delivery.String()
	}
	if r.Priority != nil {
		values["priority"] = strconv.Itoa(*r.Priority)
	}
	return values
}

// Check says what is out of range, or does not go together. It does not parse Where.
func (r Requirement) Check() error {
	values := r.Values()
	for name, value := range values {
		if err := new(Requirement).Set(name, value); err != nil {
			return err
		}
	}
	for _, name := range [...]string{"max-rate", "max-bandwidth", "every", "deadband", "order", "sources", "signed-by"} {
		if r.Share != "" && values[name] != "" {
			return fmt.Errorf("%w: %s must see every event, and a pool gets only its share of them; leave it out", ErrMalformed, name)
		}
	}
	switch {
	case r.Field != "" && r.Deadband == 0:
		return fmt.Errorf("%w: field names what a deadband compares; add a deadband, or leave field out", ErrMalformed)
	case r.Slack != 0 && r.Order == "":
		return fmt.Errorf("%w: slack is how long an order waits; add an order, or leave slack out", ErrMalformed)
	case r.Slack > maxSlack:
		return malformed("slack", r.Slack.String(), "an hour at most")
	case r.MaxRate != 0 && r.MaxRate < leastRate:
		return malformed("max-rate", values["max-rate"], "0.000001 at least")
	}
	return nil
}

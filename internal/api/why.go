package api

import (
	"encoding/json"
	"errors"
	"time"
)

// Require maps the names of `weir sub`'s flags to their values, as
// qos.Requirement.Set reads them. In JSON a value may be a number too.
type Require map[string]string

// UnmarshalJSON takes strings and numbers.
func (r *Require) UnmarshalJSON(text []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return err
	}
	*r = make(Require, len(members))
	for name, raw := range members {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			var number json.Number
			if json.Unmarshal(raw, &number) != nil {
				return errors.New("a requirement is neither a string nor a number")
			}
			value = number.String()
		}
		(*r)[name] = value
	}
	return nil
}

// WhyRequest asks for the verdicts of the subscription with a name, on this
// node or else on any other. An unknown name is CodeNotFound.
type WhyRequest struct {
	Name string `json:"name"`
	// Node picks among several nodes that have the name.
	Node string `json:"node,omitempty"`
}

// WhyWait is the longest that a node waits for the subscription's own node.
const WhyWait = 10 * time.Second

// WhyReply has a verdict for each publisher and subject, sorted by subject,
// node and source. With no publisher it has one verdict that says so, whose
// Source and Node are empty.
type WhyReply struct {
	Name     string    `json:"name"`
	Node     string    `json:"node"` // the subscriber's
	Subject  string    `json:"subject"`
	Require  Require   `json:"require,omitempty"`
	Verdicts []Verdict `json:"verdicts"`
	// Omitted counts the verdicts that did not fit the reply. Those that deliver are left out first.
	Omitted int `json:"omitted,omitempty"`
	// Durable is nil unless the subscription is.
	Durable *Durable `json:"durable,omitempty"`
	// Pool is nil unless it requires a share.
	Pool *PoolStatus `json:"pool,omitempty"`
}

// Verdict says what becomes of one publisher's events on one subject. It is
// also what a subscription's Advise inbox gets, each time there is a new reason.
type Verdict struct {
	Source  string `json:"source"`
	Subject string `json:"subject"`
	Node    string `json:"node"`  // the publisher's
	State   string `json:"state"` // delivering, standby or rejected
	Rule    string `json:"rule"`  // gd, ps, app or net: the last that decided
	// Cause is a fixed word for the kind of Reason. It is empty if nothing is held back.
	Cause  string `json:"cause,omitempty"`
	Reason string `json:"reason"`
	// Path runs from the publisher's node to the subscriber's. It is empty if there is none.
	Path []string `json:"path"`
	// Delivered and Late count its events for this subscription.
	Delivered uint64 `json:"delivered"`
	Late      uint64 `json:"late,omitempty"`
	// Backlog is that of the whole subscription, if it is durable.
	Backlog uint64 `json:"backlog,omitempty"`
}

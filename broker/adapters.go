package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/gateway/adapter"
	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/qos"
)

const maxAdapters = 1024

// Adapter polls a URL into a subject, or pushes a subscription to a webhook. It has exactly one of Poll and Push.
type Adapter struct {
	// Name is spelt like a node's, and is unique among the node's adapters and subscriptions.
	Name string
	// Poll and Push are URLs, with http or https.
	Poll, Push string
	// Subject may hold wildcards with Push.
	Subject string
	// User is the one whose rights it has. A node with users needs it.
	User string
	// Headers are added to each request.
	Headers map[string]string
	// CA is a PEM file of the authorities to trust, in place of the system's.
	CA string
	// Timeout bounds each request: 10 s by default.
	Timeout time.Duration

	// Every is how often to Poll. With ChangesOnly, a body like the last is not published.
	Every       time.Duration
	ChangesOnly bool

	// Require is for Push, which a Delivery guarantee makes durable.
	Require qos.Requirement
	// Structured has events pushed in the JSON format, and not in binary mode.
	Structured bool
	// DeadLetter is a subject for the events that the webhook refuses as bad.
	DeadLetter string
}

func (c Config) checkAdapters() error {
	return checkEach(c.Adapters, func(a Adapter, earlier []Adapter) error {
		if err := checkAdapter(a, earlier); err != nil {
			return err
		}
		if err := c.checkAdapterFits(a); err != nil {
			return fmt.Errorf("the adapter %s: %w", a.Name, err)
		}
		return nil
	})
}

func checkAdapter(a Adapter, earlier []Adapter) error {
	switch {
	case len(earlier) >= maxAdapters:
		return fmt.Errorf("the node has more than %d adapters; move some to another", maxAdapters)
	case slices.ContainsFunc(earlier, func(other Adapter) bool { return other.Name == a.Name }):
		return fmt.Errorf("two adapters are named %s; give each a name of its own", a.Name)
	}
	return adapter.Config(a).Check()
}

func (c Config) checkAdapterFits(a Adapter) error {
	user := slices.IndexFunc(c.Users, func(u User) bool { return u.Name == a.User })
	switch {
	case adapter.Config(a).Durable() && c.Store == "":
		return errors.New("its delivery guarantee needs a store; give --store a directory, or remove delivery")
	case a.User == "" && len(c.Users) == 0:
		return nil
	case user < 0:
		return errors.New("its user is none of the node's; give as user the one whose rights it has, or leave that out if the node has no users")
	}
	r, outlet := room{user: &c.Users[user]}, a.Subject
	if a.Push != "" {
		if outlet = a.DeadLetter; !r.maySubscribe(a.Subject) {
			return r.cannotSubscribe(a.Subject)
		}
	}
	if outlet != "" && !r.mayPublish(outlet) {
		return access.CannotPublish(a.User, outlet)
	}
	return nil
}

func (c *Config) readAdapters(n *yamldoc.Node) error {
	for _, item := range n.Items() {
		var a Adapter
		for _, member := range item.Children {
			if err := a.setKey(member, item.Member("poll") != nil); err != nil {
				return member.Blame(err)
			}
		}
		if err := checkAdapter(a, c.Adapters); err != nil {
			return item.Blame(err)
		}
		c.Adapters = append(c.Adapters, a)
	}
	return nil
}

func (a *Adapter) setKey(n *yamldoc.Node, polls bool) (err error) {
	texts := map[string]*string{"name": &a.Name, "poll": &a.Poll, "push": &a.Push, "subject": &a.Subject, "user": &a.User, "ca": &a.CA, "dead-letter": &a.DeadLetter}
	switch {
	case texts[n.Key] != nil:
		*texts[n.Key] = strings.TrimSpace(n.Text)
	case n.Key == "headers":
		return a.readHeaders(n)
	case n.Key == "changes-only":
		a.ChangesOnly = isSwitchedOn(n)
	case n.Key == "structured":
		a.Structured = isSwitchedOn(n)
	case n.Key == "timeout":
		a.Timeout, err = positiveDuration(n)
	case n.Key == "every" && polls:
		a.Every, err = positiveDuration(n)
	default:
		return a.Require.Set(n.Key, n.Text)
	}
	return err
}

func positiveDuration(n *yamldoc.Node) (time.Duration, error) {
	d, err := n.Duration()
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%s is %.40q; give a positive duration with its unit, such as 10s", n.Key, n.Text)
	}
	return d, nil
}

// readHeaders does what the schema would, whose errors quote what they find.
func (a *Adapter) readHeaders(n *yamldoc.Node) error {
	isText := func(value *yamldoc.Node) bool { return value.Kind != yamldoc.Null && len(value.Children) == 0 }
	if n.Kind != yamldoc.Map || slices.ContainsFunc(n.Children, func(value *yamldoc.Node) bool { return !isText(value) }) {
		return errors.New("headers is no map of texts; give one such as {Authorization: Bearer TOKEN}, and quote a value that holds a comma")
	}
	a.Headers = map[string]string{}
	for _, header := range n.Children {
		a.Headers[header.Key] = header.Text
	}
	return nil
}

func (c Config) newAdapters(log *slog.Logger) (*adapter.Set, error) {
	configs := make([]adapter.Config, len(c.Adapters))
	for i, a := range c.Adapters {
		a.Headers = maps.Clone(a.Headers)
		configs[i] = adapter.Config(a)
	}
	set, err := adapter.New(configs, log)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return set, nil
}

// adapterTrouble is for the verdicts of a subscription, from whichever node they are asked for.
func (n *Node) adapterTrouble(name string) string {
	if a, subscribed := n.adapters.Describe(name); subscribed {
		return a.Problem
	}
	return ""
}

// whyAdapter explains one of this node's that has no subscription to speak for it.
func (c *core) whyAdapter(r api.WhyRequest) (why api.WhyReply, ok bool) {
	a, subscribed := c.adapters.Describe(r.Name)
	if a == nil || subscribed || r.Node != "" && r.Node != c.name {
		return why, false
	}
	v := api.Verdict{
		Source: a.Host, Subject: a.Subject, Node: c.name, Path: []string{c.name}, Delivered: a.Events,
		State: qos.Delivering.String(), Rule: string(qos.GD), Reason: "the adapter has met no failure since its last success",
	}
	if a.Problem != "" {
		v.State, v.Cause, v.Reason = qos.Rejected.String(), api.CauseAdapter, a.Problem
	}
	return api.WhyReply{Name: a.Name, Node: c.name, Subject: a.Subject, Verdicts: []api.Verdict{v}}, true
}

// hideAdapters takes those beyond a user's subjects out of a status.
func (r *room) hideAdapters(s *api.Status) {
	s.Adapters = slices.DeleteFunc(s.Adapters, func(a api.Adapter) bool {
		hidden := !r.mayReadAll(a.Subject)
		s.Problems = slices.DeleteFunc(s.Problems, func(problem string) bool { return hidden && problem == a.AsProblem() })
		return hidden
	})
}

package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mesh"
)

// The API shows a user nothing of the subjects that it may not subscribe to.
// A durable subscription is for those who may read every event of it.

func (r *room) checkSubscription(s mesh.Subscription) error {
	var what string
	switch {
	case !r.maySubscribe(s.Subject):
		return r.cannotSubscribe(s.Subject)
	case r.mayReadAll(s.Subject):
		return nil
	case s.Durable():
		what = "a durable subscription would keep"
	case s.Need.Where != "" || s.Need.Deadband > 0:
		what = "a filter would read" // and the counts of what passes would tell their content
	default:
		return nil
	}
	return fmt.Errorf("%w: %q matches subjects that are denied to the user %q, whose events %s; name a subject that matches none of them",
		access.ErrForbidden, s.Subject, r.user.Name, what)
}

// maySeeVerdict takes a verdict of a subscription to pattern, which may be on the whole of it.
func (r *room) maySeeVerdict(pattern string, v api.Verdict) bool {
	if v.Source == "" && v.Subject == pattern {
		return v.Node == "" || r.mayReadAll(pattern)
	}
	return r.mayRead(v.Subject)
}

func (r *room) visibleDurables(all []api.Durable) []api.Durable {
	return slices.DeleteFunc(all, func(d api.Durable) bool { return !r.mayReadAll(d.Subject) })
}

func (r *room) noSuchName(name string) error {
	return fmt.Errorf("%w, %q, of those within the subjects of the user %q; check the name, or log in as another", mesh.ErrNoSuchName, name, r.user.Name)
}

func (r *room) visibleWhy(name string, why api.WhyReply, err error) (api.WhyReply, error) {
	switch {
	case r.user == nil:
		return why, err
	case codeOf(err) == api.CodeNotFound, err == nil && !r.maySubscribe(why.Subject), why.Durable != nil && !r.mayReadAll(why.Subject):
		return api.WhyReply{}, r.noSuchName(name)
	}
	why.Verdicts = slices.DeleteFunc(why.Verdicts, func(v api.Verdict) bool { return !r.maySeeVerdict(why.Subject, v) })
	return why, err
}

func (c *core) statusFor(r *room) api.Status {
	s := c.status(r)
	if r.mayReadAll(">") {
		return s
	}
	r.hideAdapters(&s)
	for i, problem := range s.Problems {
		if strings.Contains(problem, "subscription") { // the store names those that it has failed
			s.Problems[i] = "the store has a problem that concerns subscriptions; see the node's log, or ask as a user that may subscribe to >"
		}
	}
	s.Problems = slices.Compact(s.Problems)
	s.Durable = r.visibleDurables(s.Durable)
	return s
}

func (c *core) topicsFor(r *room) api.TopicsReply {
	reply := api.TopicsReply{Topics: c.intake.listed, Groups: c.mesh.Groups(), Refusals: r.refusals.count}
	if r.user != nil {
		reply.User, reply.Publish = r.user.Name, new(access.Subjects(r.user.Publish))
		reply.Topics = slices.DeleteFunc(slices.Clone(reply.Topics), func(t api.Topic) bool { return !reply.Publish.HasSome(t.Subject) })
	}
	return reply
}

// hideClash replaces an error that would describe a durable subscription which is not this user's to see.
func (c *core) hideClash(r *room, name string, err error) error {
	if r.user != nil && slices.ContainsFunc(c.ownDurables(), func(d api.Durable) bool { return d.Name == name && !r.mayReadAll(d.Subject) }) {
		return fmt.Errorf("%w: the name %q is taken by a subscription beyond the subjects of the user %q; choose another", access.ErrForbidden, name, r.user.Name)
	}
	return err
}

func (c *core) checkRemove(r *room, request api.RemoveRequest) error {
	if r.user == nil {
		return nil
	}
	named := slices.DeleteFunc(c.mesh.Durables(c.now), func(d api.Durable) bool {
		return d.Name != request.Name || request.Node != "" && d.Node != request.Node
	})
	switch all, visible := len(named), len(r.visibleDurables(named)); {
	case visible == 0:
		return r.noSuchName(request.Name)
	case visible < all:
		return fmt.Errorf("%w: %q also names a subscription beyond the subjects of the user %q; pick a node with --node, or log in as another",
			access.ErrForbidden, request.Name, r.user.Name)
	}
	return nil
}

func (c *core) checkReceipts(r *room, lists ...[]string) error {
	if r.user == nil {
		return nil
	}
	for _, receipt := range slices.Concat(lists...) {
		if pattern := c.mesh.SubjectOf(receipt); pattern != "" && !r.mayReadAll(pattern) {
			return fmt.Errorf("%w: the receipt %.64q is for a subscription beyond the subjects of the user %q; acknowledge only what this user was handed",
				access.ErrForbidden, receipt, r.user.Name)
		}
	}
	return nil
}

package mesh

import "github.com/weir-mesh/weir/internal/event"

const (
	// maxPlans bounds the plans that are kept, and maxGroupPlans the groups for each.
	maxPlans, maxGroupPlans = 1 << 16, 8
	// maxSubjectBytes bounds the subjects whose plan is known. Each counts for subjectBytes beside its text.
	maxSubjectBytes, subjectBytes = 32 << 20, 48
)

// plans holds those that have been made since a subscription or the map last changed. Its zero value is empty.
type plans struct {
	bySubject map[string]*plan
	// byAudience lets the subjects that have the same few subscriptions share a plan.
	byAudience map[audience]*plan
	// kept holds the plans for guaranteed events.
	kept                map[keptKey]*keptPlan
	count, subjectBytes int
}

type audience [4]*subscription

type keptKey struct{ subject, group string }

func (n *Node) forgetPlans() { n.plans = plans{} }

func (n *Node) planFor(subject string) *plan {
	if p := n.plans.bySubject[subject]; p != nil {
		return p
	}
	if n.plans.bySubject == nil || n.plans.count >= maxPlans || n.plans.subjectBytes >= maxSubjectBytes {
		n.plans = plans{bySubject: map[string]*plan{}, byAudience: map[audience]*plan{}}
	}
	matches, key := n.matching(subject), audience{}
	few := copy(key[:], matches) == len(matches)
	p := n.plans.byAudience[key]
	if p == nil || !few {
		p = n.makePlan(matches, "")
		if n.plans.count++; few {
			n.plans.byAudience[key] = p
		}
	}
	n.plans.bySubject[subject] = p
	n.plans.subjectBytes += subjectBytes + len(subject)
	return p
}

func (n *Node) planOf(e *event.Event) *plan {
	p := n.planFor(e.Subject)
	if e.Group == "" {
		return p
	}
	if p.within[e.Group] == nil {
		if p.within == nil || len(p.within) >= maxGroupPlans {
			p.within = map[string]*plan{}
		}
		p.within[e.Group] = n.makePlan(n.matching(e.Subject), e.Group)
	}
	return p.within[e.Group]
}

func (n *Node) keptPlanOf(e *event.Event) *keptPlan {
	key := keptKey{e.Subject, e.Group}
	if p := n.plans.kept[key]; p != nil {
		return p
	}
	if n.plans.kept == nil || len(n.plans.kept) >= maxPlans {
		n.plans.kept = map[keptKey]*keptPlan{}
	}
	kept := n.plans.kept // opening an account forgets all plans, and so this one too
	p := n.makeKeptPlan(e.Subject, e.Group)
	kept[key] = p
	return p
}

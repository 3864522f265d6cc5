package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

const (
	// memoryFor is how long a reading of the free memory is reused.
	memoryFor = time.Second
	// maxPolicies bounds the other nodes' restrictions that are remembered.
	maxPolicies = 256
)

// Profile is what a node says of itself, for restrictions to go by.
type Profile struct {
	Labels map[string]string
	// OpenGroups stand in for the open ones among Config.Groups. They give no right to read what is confidential.
	OpenGroups   []string
	Restrictions operators.Restrictions
}

// Machine reads the real one. Where a function is nil, no memory is free and operators take no time.
type Machine struct {
	FreeMemory func() int64
	// Stopwatch runs on within a call of the engine, as its clock does not.
	Stopwatch func() time.Duration
}

// knowing is what the engine knows of nodes' profiles.
type knowing struct {
	// policy is this node's restrictions as text, and policies holds those of others by digest.
	policy   string
	policies map[uint64]policy
	// freeMemory is as of freeMemoryAt.
	freeMemory   int64
	freeMemoryAt time.Duration
}

// policy is some restrictions, with the text that they were read from.
type policy struct {
	text string
	read *operators.Restrictions
}

// SetProfile has the operators that no longer fit move away, and those that were suspended go on if they now do.
func (e *Engine) SetProfile(now time.Duration, p Profile) {
	defer e.begin(now)()
	before := e.policy
	if e.config.Profile, e.policy = p, p.Restrictions.Canonical(); e.policy != before {
		clear(e.bids) // a bid leaves out the node's own rules, so only a new one has the home look at them again
		for _, name := range sortedKeys(e.queries) {
			q := e.queries[name]
			e.later(0, func() { e.restrictAnew(q) })
		}
	}
	e.reviewSelf()
}

// Regrouped says that Config.Groups may have changed.
func (e *Engine) Regrouped(now time.Duration) {
	defer e.begin(now)()
	e.reviewSelf()
}

func (e *Engine) reviewSelf() {
	for i, h := range slices.SortedFunc(maps.Values(e.plans), func(a, b *hosted) int {
		return cmp.Or(cmp.Compare(a.query, b.query), cmp.Compare(a.binding, b.binding), cmp.Compare(a.home, b.home))
	}) {
		if i < timersPerTick {
			e.review(h)
		} else {
			e.later(0, func() { e.review(h) })
		}
	}
	e.timers.By(&e.bidding, e.now)
}

func (e *Engine) restrictAnew(q *query) {
	if e.queries[q.name] != q || q.ended != "" {
		return
	}
	e.watchLife(q)
	for _, binding := range sortedKeys(q.instances) {
		e.doubt(q.instances[binding])
	}
}

func digestOf(policy string) uint64 {
	if policy == "" {
		return 0
	}
	return xxhash.Sum64String(policy) | 1
}

// self is this node.
func (e *Engine) self() *restrict.Node {
	if e.config.FreeMemory != nil && (e.freeMemoryAt == 0 || e.now-e.freeMemoryAt >= memoryFor) {
		e.freeMemory, e.freeMemoryAt = e.config.FreeMemory(), e.now|1
	}
	return &restrict.Node{
		Name: e.config.Name, Labels: e.config.Labels, Groups: append(slices.DeleteFunc(slices.Clone(e.config.Groups()), group.IsOpen), e.config.OpenGroups...),
		FreeMemoryBytes: e.freeMemory, Restrictions: &e.config.Restrictions,
	}
}

// facts leaves out the text of the node's restrictions.
func (e *Engine) facts() *wire.Facts {
	n := e.self()
	return &wire.Facts{
		Load: uint64(len(e.tasks)), Capacity: uint64(e.config.Capacity), Labels: n.Labels, Groups: n.Groups, Stored: e.config.Stored,
		FreeMemory: uint64(max(n.FreeMemoryBytes, 0)), RestrictionsDigest: digestOf(e.policy),
	}
}

// nodeOf believes a node's facts, but for the groups that its certificate must name.
func (e *Engine) nodeOf(name string, f *wire.Facts) *restrict.Node {
	n := &restrict.Node{Name: name, Labels: f.Labels, FreeMemoryBytes: int64(min(f.FreeMemory, 1<<60)), Restrictions: e.policies[f.RestrictionsDigest].read}
	n.Groups = slices.DeleteFunc(slices.Clone(f.Groups), func(within string) bool { return !group.IsOpen(within) && !e.env.Reads(name, within) })
	if f.RestrictionsDigest == digestOf(e.policy) {
		n.Restrictions = new(e.config.Restrictions)
	} else if read, err := e.readPolicy(f.Restrictions); err == nil && read != nil {
		n.Restrictions = read
	}
	return n
}

// readPolicy is nil for an empty text.
func (e *Engine) readPolicy(text string) (*operators.Restrictions, error) {
	if known := e.policies[digestOf(text)]; known.text == text {
		return known.read, nil
	}
	r, err := operators.ParseRestrictions("restrictions", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	if len(e.policies) >= maxPolicies {
		clear(e.policies)
	}
	e.policies[digestOf(text)] = policy{text, &r}
	return &r, nil
}

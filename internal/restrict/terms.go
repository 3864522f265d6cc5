// Package restrict decides whether an operator may run, where, and within what limits. A query's home
// and each of its hosts ask it the same questions, so that neither relies on the other.
package restrict

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/operators"
)

// UserLevel is that of what a query says of itself and of each operator.
const UserLevel = "the user level"

const applicationLevel = "the application level"

// level is one party's rules.
type level struct {
	// name completes "set at …".
	name  string
	rules []operators.Rule
}

// Terms are the restrictions that a query carries to any node: its home's, and its own.
type Terms struct {
	query *operators.Query
	user  string
	// levels are from the top, and end with the application's.
	levels []level
}

// Node is what is known of one that might run an operator.
type Node struct {
	Name   string
	Labels map[string]string
	Groups []string
	// FreeMemoryBytes is 0 if it cannot tell.
	FreeMemoryBytes int64
	// Restrictions may be nil.
	Restrictions *operators.Restrictions
}

// Bind is given the user who submitted the query, if any, and what [Carried] made of its home's restrictions, or nil.
func Bind(q *operators.Query, user, home string, carried *operators.Restrictions) *Terms {
	levels := levelsOf(home, carried, func(operators.Domain) bool { return true })
	return &Terms{q, user, append(levels, level{applicationLevel, q.Restrictions})}
}

func levelsOf(node string, r *operators.Restrictions, binds func(operators.Domain) bool) (levels []level) {
	if r == nil {
		return nil
	}
	levels = []level{systemLevel(node, r)}
	for _, d := range r.Domains {
		if binds(d) {
			levels = append(levels, domainLevel(node, d))
		}
	}
	return levels
}

func systemLevel(node string, r *operators.Restrictions) level {
	return level{"the system level" + of(node), r.System}
}

func domainLevel(node string, d operators.Domain) level {
	return level{"the domain level (" + d.Name + ")" + of(node), d.Rules}
}

func of(node string) string {
	if node == "" {
		return ""
	}
	return " of node " + node
}

// levelsAt adds a node's own.
func (t *Terms) levelsAt(n *Node) []level {
	return slices.Concat(t.levels, levelsOf(n.Name, n.Restrictions, t.isIn))
}

func (t *Terms) isIn(d operators.Domain) bool {
	touches := func(o operators.Operator) bool {
		return isEnd(&o) && slices.ContainsFunc(d.Subjects, func(pattern string) bool { return subject.Overlap(pattern, stream.Pattern(o.Param("subject"))) })
	}
	return d.Name == t.query.Domain || slices.Contains(d.Users, t.user) || slices.ContainsFunc(t.query.Operators, touches)
}

// Carried is the part of a home's restrictions that binds a query, and so travels with its plans. It names no user.
func Carried(q *operators.Query, user string, r *operators.Restrictions) (carried operators.Restrictions) {
	if r == nil {
		return carried
	}
	t := Terms{query: q, user: user}
	binding := func(rules []operators.Rule) []operators.Rule {
		return slices.DeleteFunc(slices.Clone(rules), func(rule operators.Rule) bool { return !t.bindsQuery(&rule) })
	}
	carried.System = binding(r.System)
	for _, d := range r.Domains {
		if rules := binding(d.Rules); t.isIn(d) && len(rules) > 0 {
			carried.Domains = append(carried.Domains, operators.Domain{Name: d.Name, Rules: rules})
		}
	}
	return carried
}

// isEnd is true of a source or a sink, which runs where the data is or is wanted.
func isEnd(o *operators.Operator) bool { return o.Type == "source" || o.Type == "sink" }

func binds(r *operators.Rule, o *operators.Operator) bool {
	return slices.ContainsFunc(r.Types, o.Is) || len(r.Types) == 0 && !isEnd(o)
}

func (t *Terms) bindsQuery(r *operators.Rule) bool {
	return len(r.Types) == 0 || slices.ContainsFunc(t.query.Operators, func(o operators.Operator) bool { return binds(r, &o) })
}

// eachRule visits those that bind an operator, from the top.
func eachRule(levels []level, o *operators.Operator, visit func(level string, r *operators.Rule)) {
	for _, l := range levels {
		for i := range l.rules {
			if binds(&l.rules[i], o) {
				visit(l.name, &l.rules[i])
			}
		}
	}
}

// Span is a time after which a query stops, and the level that set it. Its zero value is never.
type Span struct {
	Length time.Duration
	Level  string
}

func (s *Span) narrow(length time.Duration, level string) {
	if length > 0 && (s.Length == 0 || length < s.Length) {
		*s = Span{length, level}
	}
}

// Life is the shortest lifetime and idle timeout that any level has set.
func (t *Terms) Life() (lifetime, idle Span) {
	lifetime, idle = t.lifeBy(t.levels)
	lifetime.narrow(t.query.Lifetime, UserLevel)
	idle.narrow(t.query.IdleTimeout, UserLevel)
	return lifetime, idle
}

func (t *Terms) lifeBy(levels []level) (lifetime, idle Span) {
	for _, l := range levels {
		for i := range l.rules {
			if r := &l.rules[i]; t.bindsQuery(r) {
				lifetime.narrow(r.Lifetime, l.name)
				idle.narrow(r.IdleTimeout, l.name)
			}
		}
	}
	return lifetime, idle
}

// Limits are what an operator may use on a node: what it asks for, or else its type's default, within every rule.
func (t *Terms) Limits(o *operators.Operator, n *Node) operators.Limits {
	l := filled(askedOf(o), stream.DefaultLimits(o))
	eachRule(t.levelsAt(n), o, func(_ string, r *operators.Rule) {
		l = Least(l, r.Limits)
	})
	return l
}

// askedOf takes an added type's limits for what it needs.
func askedOf(o *operators.Operator) operators.Limits {
	if d := o.Added(); d != nil {
		return filled(o.Limits, d.Limits)
	}
	return o.Limits
}

func filled(l, from operators.Limits) operators.Limits {
	return operators.Limits{MemoryBytes: cmp.Or(l.MemoryBytes, from.MemoryBytes), CPU: cmp.Or(l.CPU, from.CPU), Timeout: cmp.Or(l.Timeout, from.Timeout)}
}

// Least keeps within both.
func Least(a, b operators.Limits) operators.Limits {
	return operators.Limits{MemoryBytes: least(a.MemoryBytes, b.MemoryBytes), CPU: least(a.CPU, b.CPU), Timeout: least(a.Timeout, b.Timeout)}
}

type bound interface{ ~int64 | float64 }

// least and exceeds take zero for no bound.
func least[T bound](a, b T) T {
	if a == 0 || exceeds(a, b) {
		return b
	}
	return a
}

func exceeds[T bound](value, limit T) bool { return limit > 0 && value > limit }

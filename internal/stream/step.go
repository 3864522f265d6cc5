package stream

import (
	"time"

	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

// Role is the part that a step plays for its operator.
type Role uint8

// The roles.
const (
	// Whole is the operator itself, or the merge of its parts.
	Whole Role = iota
	// Copy is a source or a stateless operator, for one of the streams that feed it.
	Copy
	// Part aggregates one input ahead of the merge.
	Part
	// Guard stands beside a sink, and repeats the every of the trigger that feeds it.
	Guard
)

// MarkNeed is what a step does with marks.
type MarkNeed uint8

// The needs, from the least.
const (
	NoMarks MarkNeed = iota
	// LateMarks only let go of state, and may come MarksLateBy late.
	LateMarks
	// PromptMarks set results off.
	PromptMarks
)

// MarksLateBy is short beside a join's patience with a silent input.
const MarksLateBy = joinIdle / 6

// Step is one vertex of the physical graph. Nobody changes it.
type Step struct {
	// Key names it within one run of a query, and stays as more publishers' nodes appear.
	Key string
	// Operator is the user's, with its id, type and require. A Guard has its sink's.
	Operator *operators.Operator
	// Inputs may be none where no publisher is known yet.
	Inputs []Input
	// Subject has the binding filled in: a source's pattern, or where a sink publishes.
	Subject string
	// Node pins it to a node, and With to the step with that key. A source always has a Node.
	Node, With string
	// Signature is equal for steps, of any queries, that compute the same from the
	// same under the same pins and QoS. A sink's or a guard's is its own. It
	// changes with a parameter of the step, or of one before it.
	Signature ID
	setup
	// Stateless is set if a new task would do as well as one that has been running.
	Stateless bool
	// Marks is the greatest need of its inputs' marks and control items that it, or a step behind it, has.
	Marks MarkNeed

	query *operators.Query
	// copies counts the steps that share its operator's rate.
	copies int
}

// setup is what a task keeps of its step. It must not lead to the query, which takes more memory than the task.
type setup struct {
	spec *spec
	// idle is how long a silent input is waited for.
	idle time.Duration
	// group is the confidentiality that it gives its output.
	group string
	// stateBytes is 0 for MaxStateBytes.
	stateBytes int32
	Role       Role
	ports      uint8
}

// Input is an edge into a step. Several may share a port.
type Input struct {
	// From is the key of the step that feeds it.
	From string
	Port int
}

// Offer is the QoS of its output, which for a sink is what it publishes.
func (s *Step) Offer() qos.Offer { return s.query.Offer(s.Operator.ID) }

// IsSource reports whether it takes events from the mesh.
func (s *Step) IsSource() bool { return s.Operator.Type == "source" }

// IsJoin reports whether its results each need an item from both ports.
func (s *Step) IsJoin() bool { return s.spec.kind == joinKind }

// IsSink reports whether it yields Results.
func (s *Step) IsSink() bool { return s.Operator.Type == "sink" && s.Role != Guard }

// Guesses at what has not been measured.
const (
	sourceRate  = 200 // bytes a second: one reading
	resultBytes = 200
	selectivity = 0.5
)

// Estimate is the step's output in bytes a second, given that of each of its
// Inputs. It is the user's rate, where there is one.
func (s *Step) Estimate(inputs []float64) float64 {
	if s.Operator.Rate > 0 && (s.Role == Whole || s.Role == Copy) {
		return s.Operator.Rate / float64(max(s.copies, 1))
	}
	var in float64
	for _, rate := range inputs {
		in += rate
	}
	p := s.spec
	// once is the rate of so many results in each period, if the input has as many.
	once := func(results, period int64) float64 {
		if p.counted {
			return in * min(1, float64(results)/float64(period))
		}
		return min(in, float64(results)*resultBytes/time.Duration(period).Seconds())
	}
	switch {
	case p.kind == sourceKind:
		return sourceRate
	case p.kind == generateKind:
		return resultBytes / time.Duration(p.every).Seconds()
	case p.kind == filterKind, p.kind == joinKind, p.kind == differenceKind:
		return in * selectivity
	case p.kind == dropKind:
		return in * (1 - 1/float64(p.n))
	case p.kind == aggregateKind && p.window > 0:
		return once(1, p.step)
	case p.kind == topkKind:
		return once(p.n, p.window)
	case p.kind == triggerKind && p.every > 0:
		return once(1, p.every)
	}
	return in
}

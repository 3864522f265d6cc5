package operators

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

// Require limits the nodes that may run an operator. Its zero value admits all.
type Require struct {
	Group string `json:"group,omitempty"`
	// Labels are sorted by name.
	Labels []Setting `json:"labels,omitempty"`
	// Nodes, if there are any, are the only ones.
	Nodes           []string `json:"nodes,omitempty"`
	FreeMemoryBytes int64    `json:"free_memory_bytes,omitempty"`
}

// Limits bound what an operator uses. Zero is no bound of its own.
type Limits struct {
	// MemoryBytes is of a built-in type's state, or of all of a module's memory.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	// CPU is a share of one core.
	CPU float64 `json:"cpu,omitempty"`
	// Timeout is the time that a module may take for one event.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
}

const (
	maxLabels = 16
	// maxListed bounds the names in any one list.
	maxListed = 64

	leastMemory, mostState, mostMemory = 4 << 10, 4 << 20, 1 << 30
	leastCPU                           = 0.001
	leastTimeout, mostTimeout          = time.Millisecond, time.Minute
)

var validLabel = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_./-]{0,62}$`)

// IsZero reports whether it admits every node.
func (r Require) IsZero() bool {
	return r.Group == "" && len(r.Labels)+len(r.Nodes) == 0 && r.FreeMemoryBytes == 0
}

func readRequire(doc *yamldoc.Node) (r Require, f *fault) {
	f = readMap(doc, "{group: plant, labels: {zone: north}}", func(n *yamldoc.Node) (f *fault) {
		switch n.Key {
		case "group":
			r.Group, f = readChecked(n, group.Check)
		case "labels":
			r.Labels, f = readLabels(n)
		case "nodes":
			r.Nodes, f = readList(n, identity.CheckName)
		case "free-memory":
			r.FreeMemoryBytes, f = readSize(n, 1, 1<<50)
		default:
			f = faultIn("", unknown("requirement", n.Key, []string{"group", "labels", "nodes", "free-memory"}))
		}
		return f
	})
	return r, f
}

func readLabels(n *yamldoc.Node) ([]Setting, *fault) {
	labels, f := readSorted(n, "{zone: north}")
	if len(labels) > maxLabels {
		return nil, faultIn("", fmt.Sprintf("it requires %d labels, over the limit of %d; use fewer", len(labels), maxLabels))
	}
	if i := slices.IndexFunc(labels, func(l Setting) bool { return !validLabel.MatchString(l.Name) || !validLabel.MatchString(l.Value) }); i >= 0 {
		return nil, faultIn("", fmt.Sprintf("the label %.64q: %.64q is not valid; use 1 to 63 letters, digits and _ . / - on each side",
			labels[i].Name, labels[i].Value)).under(labels[i].Name)
	}
	return labels, f
}

func readLimits(doc *yamldoc.Node) (l Limits, f *fault) {
	f = readMap(doc, "{memory: 16MiB, cpu: 0.25}", func(n *yamldoc.Node) (f *fault) {
		switch n.Key {
		case "memory":
			l.MemoryBytes, f = readSize(n, leastMemory, mostMemory)
		case "cpu":
			var err error
			if l.CPU, err = strconv.ParseFloat(strings.TrimSpace(n.Text), 64); err != nil || !(leastCPU <= l.CPU && l.CPU <= 1) {
				f = faultIn("", fmt.Sprintf("cpu is %s; give a share of one core from %v to 1, such as 0.25", n.Describe(), leastCPU))
			}
		case "timeout":
			l.Timeout, f = readDuration(n, leastTimeout, mostTimeout)
		default:
			f = faultIn("", unknown("limit", n.Key, []string{"memory", "cpu", "timeout"}))
		}
		return f
	})
	return l, f
}

// checkLimits refuses those that a built-in type would not keep.
func (o *Operator) checkLimits() *fault {
	switch {
	case o.added != nil:
	case o.Limits.Timeout > 0:
		return faultIn("limits.timeout", "timeout holds only for an added type; remove it, or limit cpu")
	case o.Limits.MemoryBytes > mostState:
		return faultIn("limits.memory", fmt.Sprintf("memory is %s, and a built-in type keeps at most %s; give less", units.FormatSize(o.Limits.MemoryBytes), units.FormatSize(mostState)))
	}
	return nil
}

func (w *objectWriter) require(r Require) {
	if !r.IsZero() {
		w.open("require")
		w.text("group", r.Group)
		w.settings("labels", r.Labels)
		w.list("nodes", r.Nodes)
		w.number("free-memory", float64(r.FreeMemoryBytes))
		w.close()
	}
}

func (w *objectWriter) limits(l Limits) {
	if l != (Limits{}) {
		w.open("limits")
		w.number("memory", float64(l.MemoryBytes))
		w.number("cpu", l.CPU)
		w.duration("timeout", l.Timeout)
		w.close()
	}
}

package operators

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/qos"
)

// The limits on a query.
const (
	maxOperators  = 256
	maxInputs     = 64
	maxFields     = 64
	maxTextBytes  = 256
	maxQueryBytes = 64 << 10
	maxRate       = 1e12
	// maxOverlap bounds the windows that one event falls in.
	maxOverlap = 10_000
)

// edgeQoS holds between operators. sinkQoS only describes what a sink publishes.
var (
	edgeQoS = []string{"priority", "delivery", "validity", "maxlatency", "paths", "confidentiality"}
	sinkQoS = []string{"expirytime", "supersede", "quality", "period", "bandwidth"}
)

// check finds the first fault, and puts the operators in order.
func (q *Query) check() *fault {
	switch {
	case q.Name == "":
		return faultIn("", "the query has no name; add one, such as name: leak")
	case len(q.Operators) == 0:
		return faultIn(operatorsKey, "the query has no operators; give it at least a source and a sink")
	case len(q.Operators) > maxOperators:
		return faultIn(operatorsKey, fmt.Sprintf("the query has %d operators, over the limit of %d; split it", len(q.Operators), maxOperators))
	}
	if err := identity.CheckName(q.Name); err != nil {
		return faultIn("name", err.Error())
	}
	if f := checkQoS(q.QoS, true); f != nil {
		return f
	}
	for i := range q.Operators {
		if f := q.Operators[i].check(); f != nil {
			return f.of(&q.Operators[i])
		}
	}
	if size := len(q.appendJSON(nil)); size > maxQueryBytes {
		return faultIn(operatorsKey, fmt.Sprintf("the query takes %d bytes as JSON, over the limit of %d; split it", size, maxQueryBytes))
	}
	return q.checkGraph()
}

func (o *Operator) check() *fault {
	if err := identity.CheckName(o.ID); err != nil {
		return faultIn("", err.Error())
	}
	if o.Node != "" {
		if err := identity.CheckName(o.Node); err != nil {
			return faultIn("node", "node: "+err.Error())
		}
	}
	d := o.descriptor()
	return cmp.Or(o.checkPorts(d), o.checkParams(d), checkQoS(o.QoS, o.Type == "sink"), o.checkLimits())
}

func (o *Operator) checkPorts(d *Descriptor) *fault {
	given, many := len(o.In), len(d.Inputs) > 0 && d.Inputs[0].Many
	var takes, remedy string
	switch {
	case many && given >= 2 && given <= maxInputs, !many && given == len(d.Inputs):
		return nil
	case many:
		takes, remedy = fmt.Sprintf("2 to %d inputs", maxInputs), "list them like in: [a, b]"
	case len(d.Inputs) == 0:
		takes, remedy = "no input", "remove in"
	case len(d.Inputs) > 1:
		ports := namesOf(d.Inputs, func(p Port) string { return p.Name })
		takes, remedy = fmt.Sprintf("%d inputs", len(ports)), "list them like in: ["+strings.Join(ports, ", ")+"]"
	case given == 0:
		takes, remedy = "1 input", "name it with in"
	default:
		takes, remedy = "1 input", "merge them with a union first"
	}
	return faultIn("in", fmt.Sprintf("%s takes %s, and is given %d; %s", o.Type, takes, given, remedy))
}

func checkQoS(settings []Setting, publishes bool) *fault {
	var offer qos.Offer
	for _, s := range settings {
		switch forSinks := slices.Contains(sinkQoS, s.Name); {
		case forSinks && !publishes:
			return faultIn("qos."+s.Name, s.Name+" holds only for what a sink publishes; move it to the sink's qos")
		case !forSinks && !slices.Contains(edgeQoS, s.Name):
			return faultIn("qos."+s.Name, unknown("qos attribute", s.Name, slices.Concat(edgeQoS, sinkQoS)))
		}
		if err := offer.Set(s.Name, s.Value); err != nil {
			return faultIn("qos."+s.Name, err.Error())
		}
	}
	return nil
}

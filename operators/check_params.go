package operators

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

var validPercentile = regexp.MustCompile(`^p(100|\d\d?(\.\d{1,4})?)$`)

func (o *Operator) checkParams(d *Descriptor) *fault {
	fields := 0
	for _, s := range o.Params {
		p := d.param(s.param())
		if p.Kind == Fields {
			if fields++; fields > maxFields || len(s.Name) > maxTextBytes || s.Name == p.Name+"." {
				return faultIn(s.Name, fmt.Sprintf("%s takes up to %d fields, each with a short name; use fewer, or rename this one", p.Name, maxFields))
			}
		}
		if message := p.check(s, o.Type); message != "" {
			return faultIn(s.Name, message)
		}
	}
	for _, p := range d.Params {
		if p.Required && o.Param(p.Name) == "" && (p.Kind != Fields || fields == 0) {
			return faultIn(p.Name, fmt.Sprintf("%s needs the parameter %s; give %s", o.Type, p.Name, p.wants()))
		}
	}
	switch o.Type {
	case "aggregate":
		return checkStep(o.Param("window"), o.Param("step"))
	case "regression":
		if n, counted := spanOf(o.Param("window")); counted && n < 2 {
			return faultIn("window", "window is 1, and a line needs two events; give 2 or more, or a duration")
		}
	}
	return nil
}

func checkStep(window, step string) *fault {
	if step == "" {
		return nil
	}
	length, counted := spanOf(window)
	stride, strideCounted := spanOf(step)
	switch {
	case window == "":
		return faultIn("step", "step is given with no window; add one, or remove step")
	case counted != strideCounted:
		return faultIn("step", fmt.Sprintf("window is %s and step is %s; make both durations, or both counts", window, step))
	case stride > length:
		return faultIn("step", fmt.Sprintf("step is %s, which would skip events between windows of %s; give at most the window", step, window))
	case length/stride > maxOverlap:
		return faultIn("step", fmt.Sprintf("step is %s, which puts each event in over %d windows; give a longer one", step, maxOverlap))
	}
	return nil
}

func numberOf(text string) (float64, bool) {
	x, err := strconv.ParseFloat(text, 64)
	return x, err == nil && !math.IsNaN(x) && !math.IsInf(x, 0)
}

// spanOf reads a count or else nanoseconds, and gives -1 for neither.
func spanOf(text string) (n int64, counted bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	if d, err := time.ParseDuration(text); err == nil {
		return int64(d), false
	}
	return -1, false
}

// check words what is wrong with a value, or returns "".
func (p *Param) check(s Setting, operatorType string) string {
	var err error
	switch p.Kind {
	case Condition:
		_, err = filter.CompileCondition(s.Value)
	case Expression, Fields:
		_, err = filter.Compile(s.Value)
	case Subject:
		err = checkSubject(s.Value, operatorType == "sink")
	default:
		if !p.admits(s.Value) {
			return fmt.Sprintf("%s is %.64q; give %s", s.Name, s.Value, p.wants())
		}
	}
	if err != nil {
		return s.Name + ": " + err.Error()
	}
	return ""
}

func (p *Param) admits(value string) bool {
	switch {
	case validPercentile.MatchString(value) && slices.Contains(p.Values, percentile):
		return true
	case p.Values != nil:
		return value != percentile && slices.Contains(p.Values, value)
	case p.Kind == Number:
		_, ok := numberOf(value)
		return ok && Choice{Min: p.Min, Max: p.Max}.Admits(value)
	case p.Kind != Count && p.Kind != Duration && p.Kind != Span:
		return len(value) <= maxTextBytes
	}
	n, counted := spanOf(value)
	if p.Kind == Span && counted {
		return 1 <= n && n <= int64(p.MaxCount)
	}
	least, _ := spanOf(p.Min)
	most, _ := spanOf(p.Max)
	return n >= 0 && (counted == (p.Kind == Count) || value == "0") && least <= n && n <= most
}

// wants completes "give …".
func (p *Param) wants() string {
	if p.Values != nil {
		return "one of " + strings.Replace(strings.Join(p.Values, ", "), percentile, "or a percentile from p0 to p100", 1)
	}
	switch p.Kind {
	case Subject:
		return "a subject such as plant.tank1.level"
	case Number:
		if p.Min+p.Max != "" {
			return fmt.Sprintf("a number from %s to %s", cmp.Or(p.Min, "any"), cmp.Or(p.Max, "any"))
		}
		return "a number such as 80 or 1.5"
	case Count:
		return fmt.Sprintf("a whole number from %s to %s", p.Min, p.Max)
	case Duration:
		return fmt.Sprintf("a duration such as 30s or 1h30m, from %s to %s", p.Min, p.Max)
	case Span:
		return fmt.Sprintf("a duration such as 30s or 1h30m, from %s to %s, or a count from 1 to %d", p.Min, p.Max, p.MaxCount)
	case Condition:
		return "a condition such as value < 20"
	case Expression:
		return "an expression such as value * 2"
	case Fields:
		return "a map such as {celsius: (value - 32) / 1.8}"
	default:
		return fmt.Sprintf("text of up to %d bytes", maxTextBytes)
	}
}

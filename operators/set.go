package operators

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const resubmit = "stop the query, and submit it with the change"

// Set returns a copy with one change, written ID.PARAM=VALUE, or ID.set.FIELD=VALUE
// for one field. An empty value removes what was given. It refuses a change
// under which the operator could not keep its state.
func (q *Query) Set(change string) (*Query, error) {
	target, value, assigns := strings.Cut(change, "=")
	id, name, dotted := strings.Cut(strings.TrimSpace(target), ".")
	if !assigns || !dotted || !utf8.ValidString(change) {
		return nil, faultIn("", fmt.Sprintf("%.80q is no change; write ID.PARAM=VALUE, such as 'low-level.where=value < 25'", change))
	}
	changed := new(*q)
	changed.Operators = slices.Clone(q.Operators)
	o := changed.Operator(id)
	if o == nil {
		return nil, faultIn("", unknown("operator", id, q.others("")))
	}
	s := Setting{name, strings.TrimSpace(value)}
	if f := o.set(s); f != nil {
		return nil, f.of(o)
	}
	if f := changed.check(); f != nil {
		return nil, f
	}
	if !keepsState(q.Operator(id), o, s.param()) {
		return nil, faultIn(name, fmt.Sprintf("its state would be lost if %s changed from %.64q to %.64q; %s",
			name, q.Operator(id).Param(name), o.Param(name), resubmit)).of(o)
	}
	return changed, nil
}

func (o *Operator) set(s Setting) *fault {
	d := o.descriptor()
	p := d.param(s.param())
	switch {
	case slices.Contains(commonKeys, s.param()):
		return faultIn("", s.param()+" is no parameter, and stays while the query runs; "+resubmit)
	case p == nil, p.Kind != Fields && s.Name != p.Name:
		return faultIn("", unknown("parameter", s.Name, d.paramNames()))
	case p.Kind == Fields && s.Name == p.Name:
		return faultIn("", fmt.Sprintf("%s has several fields; change one, as in %s.%s.FIELD=VALUE", p.Name, o.ID, p.Name))
	}
	o.Params = slices.Clone(o.Params)
	i := slices.IndexFunc(o.Params, func(old Setting) bool { return old.Name == s.Name })
	if i < 0 {
		i, o.Params = len(o.Params), append(o.Params, s)
	}
	if o.Params[i] = s; s.Value == "" {
		o.Params = slices.Delete(o.Params, i, i+1)
	}
	sortSettings(o.Params)
	return nil
}

func keepsState(before, after *Operator, name string) bool {
	was, is := before.Param(name), after.Param(name)
	switch {
	case name == presetKey:
		return !slices.ContainsFunc(before.descriptor().Params, func(p Param) bool { return p.Fixed && before.Param(p.Name) != after.Param(p.Name) })
	case before.Type == "aggregate" && (name == "fn" || name == "field"):
		return stateOf(before) == stateOf(after) && before.Param("field") == after.Param("field")
	case was == is:
		return true
	}
	return !before.descriptor().param(name).Fixed
}

// stateOf names what an aggregate remembers.
func stateOf(o *Operator) string {
	_, hasField := lookup(o.Params, "field")
	switch fn := o.Param("fn"); {
	case fn == "count" && !hasField:
		return "events"
	case fn == "median" || validPercentile.MatchString(fn):
		return "values"
	}
	return "moments"
}

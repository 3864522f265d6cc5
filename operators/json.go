package operators

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/weir-mesh/weir/internal/units"
)

// MarshalJSON returns the canonical form, on one line, which [Parse] reads back.
func (q *Query) MarshalJSON() ([]byte, error) { return q.appendJSON(nil), nil }

func (q *Query) appendJSON(dst []byte) []byte {
	w := objectWriter(append(dst, '{'))
	w.text("name", q.Name)
	w.open(operatorsKey)
	for i := range q.Operators {
		w.operator(&q.Operators[i])
	}
	w.close()
	w.settings("qos", q.QoS)
	w.text("domain", q.Domain)
	w.rules(restrictionsKey, q.Restrictions)
	w.duration("lifetime", q.Lifetime)
	w.duration("idle-timeout", q.IdleTimeout)
	var added catalog
	for _, o := range q.Operators {
		if o.added != nil && !slices.ContainsFunc(added, func(d *Descriptor) bool { return d == o.added || d.Digest() == o.added.Digest() }) {
			added = append(added, o.added)
		}
	}
	w.objects(typesKey, len(added), func(i int) { w.descriptor(added[i]) })
	w.close()
	return w
}

// objectWriter appends members to an open JSON object, and leaves out empty ones.
type objectWriter []byte

func (w *objectWriter) operator(o *Operator) {
	w.open(o.ID)
	if o.added != nil {
		w.text("type", o.Type+"@"+o.added.Digest())
	} else {
		w.text("type", o.Type)
	}
	w.list("in", o.In)
	for rest := o.Params; len(rest) > 0; {
		name := rest[0].param()
		if name == rest[0].Name {
			w.text(name, rest[0].Value)
			rest = rest[1:]
			continue
		}
		w.open(name)
		for ; len(rest) > 0 && rest[0].param() == name; rest = rest[1:] {
			w.text(strings.TrimPrefix(rest[0].Name, name+"."), rest[0].Value)
		}
		w.close()
	}
	w.text("node", o.Node)
	w.text("with", o.With)
	w.list("apart", o.Apart)
	w.number("rate", o.Rate)
	w.settings("qos", o.QoS)
	w.require(o.Require)
	w.limits(o.Limits)
	w.close()
}

func (w *objectWriter) list(key string, texts []string) {
	w.items(key, len(texts), func(i int) { w.quote(texts[i]) })
}

func (w *objectWriter) objects(key string, count int, members func(i int)) {
	w.items(key, count, func(i int) {
		*w = append(*w, '{')
		members(i)
		w.close()
	})
}

func (w *objectWriter) items(key string, count int, item func(i int)) {
	if count == 0 {
		return
	}
	w.key(key)
	mark := byte('[')
	for i := range count {
		*w, mark = append(*w, mark), ','
		item(i)
	}
	*w = append(*w, ']')
}

func (w *objectWriter) number(key string, x float64) {
	if x != 0 {
		w.key(key)
		*w = strconv.AppendFloat(*w, x, 'f', -1, 64)
	}
}

func (w *objectWriter) duration(key string, d time.Duration) {
	if d != 0 {
		w.text(key, units.FormatDuration(d))
	}
}

func (w *objectWriter) flag(key string, set bool) {
	if set {
		w.key(key)
		*w = append(*w, "true"...)
	}
}

func (w *objectWriter) settings(key string, settings []Setting) {
	if len(settings) == 0 {
		return
	}
	w.open(key)
	for _, s := range settings {
		w.text(s.Name, s.Value)
	}
	w.close()
}

func (w *objectWriter) open(key string) { w.key(key); *w = append(*w, '{') }
func (w *objectWriter) close()          { *w = append(*w, '}') }

func (w *objectWriter) text(key, value string) {
	if value != "" {
		w.key(key)
		w.quote(value)
	}
}

func (w *objectWriter) key(key string) {
	if (*w)[len(*w)-1] != '{' {
		*w = append(*w, ',')
	}
	w.quote(key)
	*w = append(*w, ':')
}

// quote writes only ASCII, since Parse tidies some other characters away.
func (w *objectWriter) quote(s string) {
	*w = append(*w, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			*w = append(*w, '\\', byte(r))
		case ' ' <= r && r <= '~':
			*w = append(*w, byte(r))
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				*w = fmt.Appendf(*w, `\u%04x`, unit)
			}
		}
	}
	*w = append(*w, '"')
}

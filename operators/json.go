package operators

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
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
	w.close()
	return w
}

// objectWriter appends members to an open JSON object, and leaves out empty ones.
type objectWriter []byte

func (w *objectWriter) operator(o *Operator) {
	w.open(o.ID)
	w.text("type", o.Type)
	if len(o.In) > 0 {
		w.key("in")
		mark := byte('[')
		for _, id := range o.In {
			*w, mark = append(*w, mark), ','
			w.quote(id)
		}
		*w = append(*w, ']')
	}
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
	if o.Rate != 0 {
		w.key("rate")
		*w = strconv.AppendFloat(*w, o.Rate, 'f', -1, 64)
	}
	w.settings("qos", o.QoS)
	if o.Require.Group != "" || len(o.Require.Labels) > 0 {
		w.open("require")
		w.text("group", o.Require.Group)
		w.settings("labels", o.Require.Labels)
		w.close()
	}
	w.close()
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

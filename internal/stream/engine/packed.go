package engine

import (
	"errors"
	"strings"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

// A query that merely runs needs neither its operators nor its plan, which take five times
// the memory of their encoded forms. So those are what is kept, and read again on demand.

// packedPlan is a plan, or as its zero value none.
type packedPlan struct {
	// whole is nil while it is packed, into its query's text, which others share, and the rest.
	whole      *wire.Plan
	text, rest string
}

func (k *packedPlan) exists() bool { return k.whole != nil || k.rest != "" }

// read is nil if there is none. Nobody may change what it returns, but for its age.
func (k *packedPlan) read() *wire.Plan {
	if k.rest == "" {
		return k.whole
	}
	p := &wire.Plan{Text: k.text}
	_ = p.UnmarshalVT([]byte(k.rest)) // pack wrote it
	return p
}

// open is read, for a caller that is likely to come again. It stays whole until the next pack.
func (k *packedPlan) open() *wire.Plan {
	*k = packedPlan{whole: k.read()}
	return k.whole
}

func (k *packedPlan) pack() {
	if p := k.whole; len(p.GetTasks()) > 0 {
		text := p.Text
		p.Text = "" // for a moment, as a copy would lose the fields of a later release
		*k, p.Text = packedPlan{text: text, rest: string(wire.Bytes(p))}, text
	}
}

// maxParsedBytes of text make a generation of parsings: some 600 small queries.
const maxParsedBytes = 256 << 10

// parsings holds the queries that were read last, by their text.
type parsings struct {
	young, old map[string]*operators.Query
	youngBytes int
}

func (c *parsings) parse(name, text string) (*operators.Query, error) {
	if q := c.young[text]; q != nil {
		return q, nil
	}
	q := c.old[text]
	if q == nil {
		parsed, err := operators.Parse(name, strings.NewReader(text))
		if err != nil {
			return nil, err
		} else if len(parsed) != 1 {
			return nil, errors.New("the text holds several queries")
		}
		q = parsed[0]
	}
	c.add(text, q)
	return q, nil
}

func (c *parsings) add(text string, q *operators.Query) {
	if c.youngBytes += len(text); c.young == nil || c.youngBytes > maxParsedBytes {
		c.young, c.old, c.youngBytes = map[string]*operators.Query{}, c.young, len(text)
	}
	c.young[text] = q
}

// parsed gives the operators of one of this node's queries. To keep them is to undo the saving.
func (e *Engine) parsed(q *query) *operators.Query {
	parsed, err := e.parsings.parse(q.name, q.text)
	if err != nil {
		panic("engine: a query's canonical form cannot be read back: " + err.Error())
	}
	return parsed
}

package stream

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

// maxCatchUp bounds the readings that one tick makes up for.
const maxCatchUp = 1000

type generator struct {
	immediate
	// name is the operator's, and the subject of its events.
	name string
	n    int64
	next time.Duration
}

func (*generator) push(c call, _ int, it *Item) { c.refuse(it, errMisfit) }

func (g *generator) tick(c call) {
	every := time.Duration(c.spec.every)
	for g.next = max(g.next, c.now-maxCatchUp*every); g.next <= c.now; g.next, g.n = g.next+every, g.n+1 {
		at := c.host.Started.Add(g.next).UnixNano()
		cause := causes{sum: c.spec.digest.at(g.n), taken: g.next, subject: g.name}
		seen := cause.result(c.host, at, fmt.Appendf(nil, `{"n":%d,"t":%s}`, g.n, filter.AppendNumber(nil, float64(at)/1e9)))
		value, err := c.spec.value.Value(seen.view())
		var body []byte
		if err == nil {
			body, err = value.AppendJSON([]byte(`{"value":`))
		}
		if err != nil {
			c.refuse(seen, err)
		} else {
			c.emit(cause.result(c.host, at, append(body, '}')))
		}
		c.emitMark(at)
	}
}

func (g *generator) save(w *writer, now time.Duration) {
	w.uint(uint64(g.n))
	w.age(now, g.next)
}

func (g *generator) load(r *reader, _ *spec, now time.Duration) { g.n, g.next = r.total(), r.age(now) }

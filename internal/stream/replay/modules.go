package replay

import (
	"context"
	"slices"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wasm"
	"github.com/weir-mesh/weir/operators"
)

// Modules runs added types from their files, and waits for each call.
type Modules struct {
	ctx  context.Context
	code map[string][]byte
	pool *wasm.Pool
}

// NewModules takes modules by their digests. Once ctx ends, every call fails.
func NewModules(ctx context.Context, code map[string][]byte) *Modules {
	return &Modules{ctx: ctx, code: code, pool: wasm.NewPool(func(digest string) ([]byte, error) { return code[digest], nil })}
}

// Close comes after the last query has run.
func (m *Modules) Close() { m.pool.Close() }

// start takes the first implementation whose module is at hand, whatever it requires of a node.
func (m *Modules) start(t *task, q *operators.Query) {
	o := t.step.Operator
	all := o.Added().Implementations
	chosen := slices.IndexFunc(all, func(one operators.Implementation) bool { return m.code[one.Digest] != nil })
	if chosen < 0 {
		t.Finish(0, module.Reply{Failure: "no module of its type is at hand; give --operator a descriptor that names the file"}, new(stream.Output))
		return
	}
	running, limits := m.pool.NewTask(), restrict.Bind(q, "", "", nil).Limits(o, &restrict.Node{})
	t.callModule = func(out *stream.Output) {
		call := t.NextCall()
		call.Digest, call.MemoryBytes, call.Timeout = all[chosen].Digest, limits.MemoryBytes, limits.Timeout
		reply, err := running.Run(m.ctx, call)
		if err != nil {
			reply = module.Reply{Failure: err.Error()}
		}
		t.Finish(0, reply, out)
	}
	t.callModule(new(stream.Output))
}

// Failure says why a module of an operator has failed, if one has.
func (r *Query) Failure(id string) string {
	for _, one := range r.runs {
		for _, t := range one.tasks {
			if t.step.Operator.ID == id && t.Failure() != "" {
				return t.Failure()
			}
		}
	}
	return ""
}

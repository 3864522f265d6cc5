package wasm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/wasm/guard"
)

// instanceKey finds, in a call's context, the instance that runs.
type instanceKey struct{}

func instanceOf(ctx context.Context) *instance { return ctx.Value(instanceKey{}).(*instance) }

// offerImports returns the functions that a module may import, by module and name.
func offerImports(r wazero.Runtime) (map[string]map[string]api.FunctionDefinition, error) {
	one, two := []api.ValueType{i32}, []api.ValueType{i32, i32}
	export := func(b wazero.HostModuleBuilder, name string, params, results []api.ValueType, f func(*instance, api.Memory, []uint64)) wazero.HostModuleBuilder {
		call := func(ctx context.Context, m api.Module, stack []uint64) { f(instanceOf(ctx), m.Memory(), stack) }
		return b.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(call), params, results).Export(name)
	}
	own := r.NewHostModuleBuilder(abi)
	export(own, "read", one, nil, (*instance).read)
	export(own, "emit", two, nil, (*instance).emit)
	export(own, "refuse", two, nil, (*instance).refuse)
	wasi := r.NewHostModuleBuilder(wasi_snapshot_preview1.ModuleName)
	wasi_snapshot_preview1.NewFunctionExporter().ExportFunctions(wasi)

	// The work of these functions costs no fuel, so each looks at the time itself.
	timed := experimental.WithFunctionListenerFactory(context.Background(), experimental.FunctionListenerFactoryFunc(
		func(api.FunctionDefinition) experimental.FunctionListener {
			return experimental.FunctionListenerFunc(func(ctx context.Context, _ api.Module, _ api.FunctionDefinition, _ []uint64, _ experimental.StackIterator) {
				instanceOf(ctx).checkTime()
			})
		}))
	offered := map[string]map[string]api.FunctionDefinition{}
	for builder, ctx := range map[wazero.HostModuleBuilder]context.Context{
		wasi: timed, own: context.Background(),
		export(r.NewHostModuleBuilder(guard.Module), guard.Tick, one, one, (*instance).tick): context.Background(),
	} {
		m, err := builder.Instantiate(ctx)
		if err != nil {
			return nil, err
		}
		offered[m.Name()] = m.ExportedFunctionDefinitions()
	}
	return offered, nil
}

func (in *instance) tick(_ api.Memory, stack []uint64) {
	if api.DecodeI32(stack[0]) < 0 {
		in.abort(errStack)
	}
	in.checkTime()
	stack[0] = guard.Fuel
}

func (in *instance) checkTime() {
	if err := in.meter.check(); err != nil {
		in.abort(err)
	}
}

// abort unwinds the module's call. The runtime recovers the panic.
func (in *instance) abort(cause error) {
	in.step.aborted = cause
	panic(cause)
}

// view returns some of the module's memory, which is valid until the module goes on.
func (in *instance) view(memory api.Memory, function string, at, length uint32) []byte {
	in.checkTime()
	data, ok := memory.Read(at, length)
	if !ok {
		in.abort(broken(fmt.Sprintf("gave %s an address outside its memory", function)))
	}
	return data
}

func (in *instance) read(memory api.Memory, stack []uint64) {
	s := &in.step
	to := in.view(memory, "read", api.DecodeU32(stack[0]), uint32(len(s.first)+len(s.second)))
	copy(to[copy(to, s.first):], s.second)
}

func (in *instance) emit(memory api.Memory, stack []uint64) {
	s, data := &in.step, in.view(memory, "emit", api.DecodeU32(stack[0]), api.DecodeU32(stack[1]))
	tooMuch := func(what string, limit int64, remedy string) {
		in.abort(fault{"emitted " + what + " of more than " + units.FormatSize(limit), remedy})
	}
	switch s.emitted += len(data); {
	case s.kind == starting:
		in.abort(broken("called emit"))
	case s.kind == saving && s.emitted > module.MaxStateBytes:
		tooMuch("a state", module.MaxStateBytes, "have it keep less")
	case s.kind == saving:
		s.state = append(s.state, data...)
		return
	case len(data) > module.MaxDataBytes:
		tooMuch("an output", module.MaxDataBytes, "have it emit smaller ones")
	case s.emitted > module.MaxOutputBytes:
		tooMuch("outputs", module.MaxOutputBytes, "have it emit less at a time")
	case len(s.outputs) == module.MaxOutputs:
		in.abort(fault{fmt.Sprintf("emitted more than %d outputs", module.MaxOutputs), "have it emit fewer at a time"})
	case !json.Valid(data) || !utf8.Valid(data):
		in.abort(broken(fmt.Sprintf("emitted %.40q, which is not JSON,", data)))
	}
	s.outputs = append(s.outputs, bytes.Clone(data))
}

func (in *instance) refuse(memory api.Memory, stack []uint64) {
	reason := in.view(memory, "refuse", api.DecodeU32(stack[0]), api.DecodeU32(stack[1]))
	if in.step.refusal = printable(string(reason[:min(len(reason), 2*maxReasonBytes)])); in.step.refusal == "" {
		in.step.refusal = "no reason was given"
	}
}

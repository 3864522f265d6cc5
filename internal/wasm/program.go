// Package wasm runs the modules of users' operators in wazero, under limits of memory and time.
// docs/modules.md defines the interface between a module and its node.
package wasm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/guard"
)

// ErrInvalid is wrapped by the error for a module that no node of this release can run.
var ErrInvalid = errors.New("the module cannot be used")

const (
	abiPrefix = "weir_v"
	abi       = abiPrefix + "1"

	exportInitialize = "_initialize"
	exportStart      = abi + "_start"
	exportEvent      = abi + "_event"
	exportSave       = abi + "_save"

	rebuild = "build it again as docs/modules.md says"
)

const i32, i64 = api.ValueTypeI32, api.ValueTypeI64

// entryPoints are what a module exports. None has a result.
var entryPoints = []struct {
	name     string
	params   []api.ValueType
	optional bool
}{
	{name: exportStart, params: []api.ValueType{i32, i32}},
	{name: exportEvent, params: []api.ValueType{i32, i64, i32, i32}},
	{name: exportSave},
	{name: exportInitialize, optional: true},
}

// program is a compiled module. It has a runtime of its own, so that closing it leaves nothing behind.
type program struct {
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	// leastBytes is the memory that an instance starts with.
	leastBytes int64
}

func compile(config wazero.RuntimeConfig, code []byte) (*program, error) {
	if len(code) > module.MaxModuleBytes {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, module.TooLarge(int64(len(code))))
	}
	guarded, err := guard.Rewrite(code)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", ErrInvalid, err, rebuild)
	}
	p := &program{runtime: wazero.NewRuntimeWithConfig(context.Background(), config), leastBytes: guarded.MemoryBytes}
	if err := p.link(guarded.Code); err != nil {
		p.close()
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return p, nil
}

func (p *program) link(code []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler broke down on it (%.200v); %s", fmt.Sprint(cause), rebuild)
		}
	}()
	offered, err := offerImports(p.runtime)
	if err != nil {
		return err
	}
	if p.compiled, err = p.runtime.CompileModule(context.Background(), code); err != nil {
		return fmt.Errorf("it is not valid WebAssembly (%s); %s", printable(err.Error()), rebuild)
	}
	if err := p.checkExports(); err != nil {
		return err
	}
	for _, wanted := range p.compiled.ImportedFunctions() {
		from, name, _ := wanted.Import()
		if have := offered[from][name]; have == nil {
			return fmt.Errorf("it imports %.64q from %.64q, which a node does not offer; use only %s and WASI preview 1", name, from, abi)
		} else if !hasType(wanted, have.ParamTypes(), have.ResultTypes()) {
			return fmt.Errorf("it imports %s from %s with the wrong type; %s", name, from, rebuild)
		}
	}
	return nil
}

func (p *program) checkExports() error {
	exports := p.compiled.ExportedFunctions()
	if exports[exportStart] == nil {
		for name := range exports {
			if version, ok := strings.CutSuffix(name, "_start"); ok && strings.HasPrefix(version, abiPrefix) {
				return fmt.Errorf("it is built for the interface %.20q, and this node has %s; upgrade the node, or use an older SDK", version, abi)
			}
		}
	}
	for _, entry := range entryPoints {
		if f := exports[entry.name]; f == nil && !entry.optional {
			return fmt.Errorf("it does not export %s; use the package operators/sdk, or export what docs/modules.md lists", entry.name)
		} else if f != nil && !hasType(f, entry.params, nil) {
			return fmt.Errorf("it exports %s with the wrong type; %s", entry.name, rebuild)
		}
	}
	if exports["_start"] != nil && exports[exportInitialize] == nil {
		return errors.New("it is a command, and must be a library; build it with -buildmode=c-shared, or in another language as a reactor")
	}
	if p.compiled.ExportedMemories()["memory"] == nil {
		return errors.New("it does not export its memory; " + rebuild)
	}
	return nil
}

func hasType(f api.FunctionDefinition, params, results []api.ValueType) bool {
	return slices.Equal(f.ParamTypes(), params) && slices.Equal(f.ResultTypes(), results)
}

func (p *program) close() {
	_ = p.runtime.Close(context.Background()) // it has no files, which alone could fail
}

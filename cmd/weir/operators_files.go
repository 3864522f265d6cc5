package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

// authoredType is a type as its author has it in files. Each implementation has its digest.
type authoredType struct {
	operators.Descriptor
	path string
	// modules are by digest. An implementation that names no file has none.
	modules map[string][]byte
}

// readType takes a descriptor, or a module that has one beside it. Every error is bad input.
func readType(path string) (t authoredType, err error) {
	t.path, t.modules = path, map[string][]byte{}
	isModule := strings.EqualFold(filepath.Ext(path), ".wasm")
	if isModule {
		if t.path, err = descriptorBeside(path); err != nil {
			return t, err
		}
	}
	file, err := os.Open(t.path)
	if err != nil {
		return t, fmt.Errorf("%w; name a type's descriptor, or its .wasm file", err)
	}
	defer file.Close()
	if t.Descriptor, err = operators.ParseDescriptor(t.path, file); err != nil {
		return t, err
	}
	if isModule && !slices.ContainsFunc(t.Implementations, func(m operators.Implementation) bool { return filepath.Base(m.Module) == filepath.Base(path) }) {
		return t, fmt.Errorf("%s does not name the module %s; mend it, or name the right descriptor", t.path, filepath.Base(path))
	}
	for i := range t.Implementations {
		if err := t.readModule(&t.Implementations[i]); err != nil {
			return t, fmt.Errorf("%s: %w", t.path, err)
		}
	}
	return t, nil
}

func descriptorBeside(path string) (string, error) {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	for _, extension := range [...]string{".yaml", ".yml", ".json"} {
		if _, err := os.Stat(stem + extension); err == nil {
			return stem + extension, nil
		}
	}
	return "", fmt.Errorf("%s has no descriptor beside it; write %s.yaml, with at least its type, version and module, as docs/modules.md shows", path, stem)
}

func (t *authoredType) readModule(m *operators.Implementation) error {
	if m.Module == "" {
		return nil
	}
	path := filepath.FromSlash(m.Module)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(t.path), path)
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; build the module first, or name its file relative to the descriptor", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > module.MaxModuleBytes {
		return module.TooLarge(info.Size())
	}
	code, err := io.ReadAll(io.LimitReader(file, module.MaxModuleBytes+1))
	digest := module.Digest(code)
	switch {
	case err != nil:
		return fmt.Errorf("%w; name the module's .wasm file", err)
	case len(code) == 0:
		return fmt.Errorf("%s is empty; build the module again", path)
	case m.Digest != "" && m.Digest != digest:
		return fmt.Errorf("%s is damaged, or another build: its digest is %s, and the descriptor says %s; get the file again, or change the digest",
			path, digest, module.Short(m.Digest))
	}
	m.Digest, t.modules[digest] = digest, code
	return nil
}

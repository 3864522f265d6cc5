package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

func writeFilesTo(t *testing.T, dir string, files map[string][]byte) {
	t.Helper()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// TestOperatorsScript gives its script the modules in $MODULES, since an archive holds only text.
func TestOperatorsScript(t *testing.T) {
	script, err := os.ReadFile("testdata/operators/added.txtar")
	if err != nil {
		t.Fatal(err)
	}
	dir, tally := t.TempDir(), wasmtest.Tally(wasmtest.Trap).Bytes()
	writeFilesTo(t, dir, map[string][]byte{
		"tally.wasm": tally, "other.wasm": wasmtest.Tally().Bytes(), "cut.wasm": tally[:len(tally)/2],
		"added.txtar": append([]byte("env 'MODULES="+dir+"'\n"), script...),
	})
	runScripts(t, filepath.Join(dir, "added.txtar"))
}

func TestTheSpectrumExamplesFilesFitTogether(t *testing.T) {
	descriptor, err := os.ReadFile("../../examples/spectrum/spectrum.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	writeFilesTo(t, dir, map[string][]byte{"spectrum.yaml": descriptor, "spectrum.wasm": wasmtest.Module{}.Bytes()})
	root := newRootCommand()
	root.SetArgs([]string{"query", "run", "../../examples/spectrum/bearing.yaml", "--operator", filepath.Join(dir, "spectrum.yaml")})
	root.SetErr(t.Output())
	if code := execute(t.Context(), root); code != exitOK {
		t.Errorf("exit %d", code)
	}
}

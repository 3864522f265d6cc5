package wasmtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Poison is the data of an event on which a Tally misbehaves. It goes by the length alone.
const Poison = `{"value":"long enough to set the module off"}`

// Tally answers its first event with 1, the next with 11, and so on. Its state is the last
// answer. Before it answers an event as long as Poison, it runs the given code.
func Tally(misdeed ...Code) Module {
	const stateLength, dataLength = 1, 3
	emitTally := Seq(Const(0), Const('1'), GetGlobal, Fill, Const(0), GetGlobal, Call(Emit))
	return Module{
		Start: Seq(Local(stateLength), SetGlobal),
		Event: Seq(Local(dataLength), Const(int32(len(Poison))-1), Greater, If(misdeed...), GetGlobal, Const(1), Add, SetGlobal, emitTally),
		Save:  emitTally,
	}
}

// EatMemory grows the memory until that fails, and then traps.
var EatMemory = Forever(Const(16), Grow, Const(0), Less, If(Trap))

// Build compiles a Go package to a module.
func Build(t testing.TB, pkg string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "module.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-ldflags=-s", "-o", path, pkg)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0", "GOFLAGS=")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, output)
	}
	code, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return code
}

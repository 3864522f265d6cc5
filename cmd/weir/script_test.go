package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
)

// TestMain puts weir on the PATH of the tests.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"weir": main})
}

// scriptState is the key of a script's *script.
type scriptState struct{}

type script struct {
	t       testing.TB
	restart func()
}

func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	runScripts(t, files...)
}

func TestBeyondTheHorizon(t *testing.T) { horizon.Zero(t, scriptsOnALine) }

func scriptsOnALine(t *testing.T) {
	runScripts(t, "testdata/pub_sub.txtar", "testdata/require.txtar", "testdata/status_trace.txtar", "testdata/why.txtar")
}

func runScripts(t *testing.T, files ...string) {
	testscript.Run(t, testscript.Params{
		Files: files,
		Setup: func(env *testscript.Env) error {
			s := &script{t: env.T().(testing.TB)}
			env.Values[scriptState{}] = s
			// No script may reach a real node on the default port. Nothing can listen on port 0.
			env.Setenv("WEIR_URL", "nats://127.0.0.1:0")
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, "state"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":        scriptExits,
			"await":        scriptAwait,
			"await-output": scriptAwaitOutput,
			"addresses":    scriptAddresses,
			"append":       scriptAppend,
			"mesh":         scriptMesh,
			"lone-node":    scriptLoneNode,
			"stored-node":  scriptStoredNode,
			"restart":      func(ts *testscript.TestScript, _ bool, _ []string) { stateOf(ts).restart() },
			"hang-up":      scriptHangUp,
			"plain-nats":   scriptPlainNATS,
		},
	})
}

func stateOf(ts *testscript.TestScript) *script { return ts.Value(scriptState{}).(*script) }

// exits CODE COMMAND… runs a command that must end with that exit code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit %d, want %s", code, args[0])
	}
}

// await FILE REGEXP waits until a background command has written a match.
func scriptAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	testmesh.Eventually(stateOf(ts).t, args[1]+" in "+args[0], func() bool {
		text, _ := os.ReadFile(ts.MkAbs(args[0]))
		return pattern.Match(text)
	})
}

// await-output REGEXP COMMAND… repeats a command until its stdout has a match.
func scriptAwaitOutput(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	testmesh.Eventually(stateOf(ts).t, args[0], func() bool {
		ts.Check(ts.Exec(args[1], args[2:]...))
		return pattern.MatchString(ts.ReadFile("stdout"))
	})
}

// addresses FILE sets $NAME, in upper case, to the URL of each node that `weir up` has printed.
func scriptAddresses(ts *testscript.TestScript, _ bool, args []string) {
	for _, row := range regexp.MustCompile(`(\S+) +(nats://\S+)`).FindAllStringSubmatch(ts.ReadFile(args[0]), -1) {
		ts.Setenv(strings.ToUpper(row[1]), row[2])
	}
}

// append FILE LINE adds a line to a file.
func scriptAppend(ts *testscript.TestScript, _ bool, args []string) {
	f, err := os.OpenFile(ts.MkAbs(args[0]), os.O_APPEND|os.O_WRONLY, 0)
	ts.Check(err)
	_, err = f.WriteString(args[1] + "\n")
	ts.Check(errors.Join(err, f.Close()))
}

// mesh NAME… starts a line of nodes. $NAME, in upper case, is the URL of each,
// and $WEIR_URL that of the first.
func scriptMesh(ts *testscript.TestScript, _ bool, names []string) {
	nodes := testmesh.Line(stateOf(ts).t, names...)
	for _, node := range nodes {
		ts.Setenv(strings.ToUpper(node.Name()), node.URL())
	}
	ts.Setenv("WEIR_URL", nodes[0].URL())
}

// lone-node starts a node at $WEIR_URL, which restart replaces with a new one.
func scriptLoneNode(ts *testscript.TestScript, _ bool, _ []string) {
	s := stateOf(ts)
	node := testmesh.Start(s.t, "lone")
	front := testmesh.Proxy(s.t, node.URL(), netem.Shape{})
	ts.Setenv("WEIR_URL", "nats://"+front.Addr())
	s.restart = func() {
		old := node
		node = testmesh.Start(s.t, "lone")
		front.SetTarget(testmesh.Address(node.URL()))
		ts.Check(old.Close())
	}
}

// stored-node FILE starts the node that FILE configures at $WEIR_URL. restart keeps its store.
func scriptStoredNode(ts *testscript.TestScript, _ bool, args []string) {
	s := stateOf(ts)
	config, err := broker.LoadConfig(ts.MkAbs(args[0]))
	ts.Check(err)
	config.Store = s.t.TempDir()
	node := testmesh.StartWith(s.t, config)
	front := testmesh.Proxy(s.t, node.URL(), netem.Shape{})
	ts.Setenv("WEIR_URL", "nats://"+front.Addr())
	s.restart = func() {
		ts.Check(node.Close())
		node = testmesh.StartWith(s.t, config)
		front.SetTarget(testmesh.Address(node.URL()))
	}
}

// hang-up sends SIGHUP to the background command that was started last.
func scriptHangUp(ts *testscript.TestScript, _ bool, _ []string) {
	running := ts.BackgroundCmds()
	ts.Check(running[len(running)-1].Process.Signal(syscall.SIGHUP))
}

// plain-nats USER PASSWORD starts a NATS server that is no node, at the address $PLAIN.
func scriptPlainNATS(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv("PLAIN", testmesh.Address(testmesh.PlainNATS(stateOf(ts).t, args[0], args[1])))
}

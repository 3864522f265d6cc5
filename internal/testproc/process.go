//go:build linux

package testproc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/weir-mesh/weir/internal/testmesh"
)

// shownBytes is how much of the end of a process's stderr a failure prints.
const shownBytes = 12 << 10

var binary func() (string, error)

// Main is a TestMain. The first test that needs weir builds it, unless WEIR_TEST_BINARY names one.
func Main(m *testing.M) {
	var dir string
	binary = sync.OnceValues(func() (path string, err error) {
		if path = os.Getenv("WEIR_TEST_BINARY"); path != "" {
			return path, nil
		}
		if dir, err = os.MkdirTemp("", "weir-binary"); err != nil {
			return "", err
		}
		path = filepath.Join(dir, "weir")
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/weir-mesh/weir/cmd/weir").CombinedOutput(); err != nil {
			return "", fmt.Errorf("building weir: %w\n%s", err, out)
		}
		return path, nil
	})
	m.Run()
	_ = os.RemoveAll(dir) // it is temporary
}

// Build builds weir as it was at a git revision, and returns its path.
func Build(t testing.TB, revision string) string {
	t.Helper()
	run := func(dir string, args ...string) string {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	dir := t.TempDir()
	run(run("", "git", "rev-parse", "--show-toplevel"), "git", "archive", "--output", filepath.Join(dir, "source.tar"), revision)
	run(dir, "tar", "-xf", "source.tar")
	run(dir, "go", "build", "-buildvcs=false", "-o", "weir", "./cmd/weir")
	return filepath.Join(dir, "weir")
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Output is what a process has written so far.
type Output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func showOnFailure(t testing.TB, what string, text func() string) {
	t.Cleanup(func() {
		if all := text(); t.Failed() {
			t.Logf("%s:\n%s", what, all[max(len(all)-shownBytes, 0):])
		}
	})
}

// Process is one run of weir.
type Process struct {
	Stdout, Stderr Output

	t      testing.TB
	cmd    *exec.Cmd
	ended  chan struct{}
	frozen bool
}

// Run starts a command, which is killed when the test ends.
func Run(t testing.TB, args ...string) *Process {
	t.Helper()
	return Exec(t, exec.Command(Weir(t), args...))
}

// spawn runs the tree's own weir if path is empty.
func spawn(t testing.TB, path string, args []string) *Process {
	t.Helper()
	if path == "" {
		path = Weir(t)
	}
	return start(t, exec.Command(path, args...))
}

// start gives cmd no environment but its own.
func start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append([]string{}, cmd.Env...), &p.Stdout, &p.Stderr
	// A test that times out runs no cleanup.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Must(t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // ProcessState tells
	}()
	return p
}

func (p *Process) String() string {
	return filepath.Base(p.cmd.Path) + " " + strings.Join(p.cmd.Args[1:], " ")
}

func (p *Process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *Process) signal(s syscall.Signal) {
	if err := p.cmd.Process.Signal(s); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

// Kill sends SIGKILL, and waits for the end.
func (p *Process) Kill() {
	p.signal(syscall.SIGKILL)
	<-p.ended
}

// Stop sends SIGTERM, and wants a clean end.
func (p *Process) Stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.Thaw()
	p.Exits(0)
}

// HangUp sends SIGHUP.
func (p *Process) HangUp() { p.signal(syscall.SIGHUP) }

// Freeze sends SIGSTOP.
func (p *Process) Freeze() {
	p.signal(syscall.SIGSTOP)
	p.frozen = true
}

// Thaw ends a Freeze, if there is one.
func (p *Process) Thaw() {
	if p.frozen {
		p.signal(syscall.SIGCONT)
		p.frozen = false
	}
}

// Running reports whether the process has neither ended nor been frozen.
func (p *Process) Running() bool { return !p.frozen && !p.hasEnded() }

// Exits waits for the end, which must have this code.
func (p *Process) Exits(want int) {
	p.t.Helper()
	testmesh.Eventually(p.t, "the end of "+p.String(), p.hasEnded)
	if got := p.cmd.ProcessState.ExitCode(); got != want {
		p.t.Fatalf("%v: exit code %d, want %d", p, got, want)
	}
}

// Await waits until stderr matches a regular expression, and returns the match and its groups.
func (p *Process) Await(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	testmesh.Eventually(p.t, fmt.Sprintf("%q from %v", pattern, p), func() bool {
		ended := p.hasEnded()
		if match = re.FindStringSubmatch(p.Stderr.String()); match == nil && ended {
			p.t.Fatalf("%v ended with %v before it said %q", p, p.cmd.ProcessState, pattern)
		}
		return match != nil
	})
	return match
}

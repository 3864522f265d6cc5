package manual

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir-mesh/weir/internal/testproc"
)

const (
	// isolatedVariable is set in a test process that has a network to itself.
	isolatedVariable = "WEIR_TEST_ISOLATED"
	// patience covers a build on a busy machine.
	patience = 5 * time.Minute
)

// isolated runs the test again with a network of its own, in which the manual's ports are free, and with
// processes of its own, which end with it. It reports whether this is that run.
func isolated(t *testing.T) bool {
	t.Helper()
	if os.Getenv(isolatedVariable) != "" {
		raiseLoopback(t)
		return true
	}
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("the manual's commands need bash")
	}
	t.Parallel()
	var out testproc.Output
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), &out, &out
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := cmd.Start(); err != nil {
		t.Skipf("the manual's fixed ports need a network namespace, which is refused: %v", err)
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	} else if strings.Contains(out.String(), "--- SKIP") {
		t.Skip(out.String())
	}
	return false
}

func raiseLoopback(t *testing.T) {
	t.Helper()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(t, err)
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	must(t, err)
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		t.Skipf("a network namespace of our own cannot be set up: %v", err)
	}
}

// terminal is a shell, at which a patient reader types.
type terminal struct {
	t      *testing.T
	keys   io.Writer
	screen *testproc.Output
	typed  int
}

// newTerminal has bin first on its PATH, and `go install` puts programs there.
func newTerminal(t *testing.T, dir, bin string) *terminal {
	t.Helper()
	term := &terminal{t: t, screen: new(testproc.Output)}
	shell := exec.Command("bash")
	shell.Dir, shell.Stdout, shell.Stderr = dir, term.screen, term.screen
	shell.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "GOBIN="+bin, "XDG_STATE_HOME="+t.TempDir(), "WEIR_URL=", "NATS_URL=")
	var err error
	term.keys, err = shell.StdinPipe()
	must(t, err)
	must(t, shell.Start())
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the terminal:\n%s", term.screen)
		}
	})
	return term
}

// position is the end of the screen so far.
func (term *terminal) position() int { return len(term.screen.String()) }

// await waits for a match after a position. meanwhile may be nil.
func (term *terminal) await(from int, pattern string, meanwhile func()) []string {
	term.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if match := re.FindStringSubmatch(term.screen.String()[from:]); match != nil {
			return match
		}
		if meanwhile != nil {
			meanwhile()
		}
	}
	term.t.Fatalf("the terminal does not show %q", pattern)
	return nil
}

var inBackground = regexp.MustCompile(`&\s*(#.*)?$`)

// enter returns once a command has succeeded, or one in the background is ready and linked.
func (term *terminal) enter(command string) {
	term.t.Helper()
	from := term.position()
	term.typed++
	_, err := fmt.Fprintf(term.keys, "%s\necho \"[command %d: $?]\"\n", command, term.typed)
	must(term.t, err)
	if code := term.await(from, fmt.Sprintf(`\[command %d: (\d+)]`, term.typed), nil)[1]; code != "0" {
		term.t.Fatalf("%s: exit code %s", command, code)
	}
	if inBackground.MatchString(command) {
		term.await(from, `ready`, nil)
	}
	if strings.HasPrefix(command, "weir node") && strings.Count(term.screen.String(), "msg=ready") > 1 {
		term.await(from, `(?s)node up.*node up`, nil)
	}
}

// expect waits for lines, in which … is anything and blanks have any width.
func (term *terminal) expect(from int, lines string, meanwhile func()) {
	term.t.Helper()
	for line := range strings.Lines(lines) {
		pattern := strings.NewReplacer(" ", " +", "…", ".*").Replace(regexp.QuoteMeta(words(line)))
		term.await(from, `(?m)^ *`+pattern+`$`, meanwhile)
	}
}

package child

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// shell starts a script, and returns a function that waits for its next news.
func shell(t *testing.T, script string) (*Process, func() News) {
	news := make(chan News, 16)
	p, err := Start(Spec{Command: []string{"sh", "-c", script}, Env: os.Environ()}, func(n News) { news <- n })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Kill(errors.ErrUnsupported) })
	return p, func() News {
		t.Helper()
		select {
		case n := <-news:
			return n
		case <-time.After(patience):
			t.Fatal("no news")
			return News{}
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestALineLargerThanAPipeGoesThereAndBack(t *testing.T) {
	p, next := shell(t, "exec cat")
	line := bytes.Repeat([]byte("x"), MaxAnswerBytes)
	for range 2 {
		p.Ask(append(line[:len(line):len(line)], '\n'))
		if n := next(); !bytes.Equal(n.Answer, line) {
			t.Fatalf("got %d bytes and %v", len(n.Answer), n.Ended)
		}
	}
	if p.Dismiss(); next().Ended == nil {
		t.Error("it did not end")
	}
}

func TestFaults(t *testing.T) {
	for script, want := range map[string]string{
		`read l; exit 3`:                          "exited with status 3",
		`read l; kill -KILL $$`:                   "ended with signal: killed",
		`read l; exec cat /dev/zero`:              "printed garbage",
		`read l; exec tr '\0' x </dev/zero`:       "more than 1 MiB",
		`read l; printf 'a\nb\n'; exec sleep 600`: "more than one line",
		`read l; exec sleep 600 >&-`:              "closed its stdout",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p, next := shell(t, script)
			p.Ask([]byte("job\n"))
			if n := next(); n.Unread || !strings.Contains(fmt.Sprint(n.Ended), want) {
				t.Errorf("got %+v", n)
			}
		})
	}
}

func TestOutputBeforeAJobIsReadIsNoAnswer(t *testing.T) {
	_, next := shell(t, "echo loading; exec cat")
	if n := next(); !errors.Is(n.Ended, errUnasked) || string(n.Garbage) != "loading\n" {
		t.Errorf("while idle: %+v", n)
	}
	gate := t.TempDir() + "/gate"
	p, next := shell(t, "until [ -e '"+gate+"' ]; do sleep 0.01; done; echo loading; exec sleep 600")
	p.Ask([]byte("job\n"))
	eventually(t, "the job to be written", func() bool { return pending(p.stdin) > 0 })
	if err := os.Mkdir(gate, 0o700); err != nil {
		t.Fatal(err)
	}
	if n := next(); !errors.Is(n.Ended, errUnasked) || !n.Unread {
		t.Errorf("with a job: %+v", n)
	}
}

func TestAWorkerThatNeverReadsBlocksNothing(t *testing.T) {
	p, next := shell(t, "exec sleep 600")
	p.Ask(make([]byte, 1<<20))
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it to be frozen", p.Frozen)
	p.Kill(os.ErrDeadlineExceeded)
	if n := next(); !errors.Is(n.Ended, os.ErrDeadlineExceeded) || !n.Unread {
		t.Errorf("got %+v", n)
	}
}

func TestAnAnswerOutlivesItsWorkerAndAGrandchildDoesNot(t *testing.T) {
	p, next := shell(t, "read l; sleep 600 & echo $!")
	p.Ask([]byte("job\n"))
	pid := next().Answer
	if n := next(); len(pid) == 0 || n.Ended == nil {
		t.Fatalf("got %q and %+v", pid, n)
	}
	eventually(t, "the grandchild's end", func() bool {
		command, _ := os.ReadFile("/proc/" + string(pid) + "/cmdline") // a zombie has none
		return len(command) == 0
	})
}

// Package child runs one worker: a process that is given a line and answers with a line.
package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// A process may outlive its stdout by muteFor, and its pipes the process by lingerFor.
const muteFor, lingerFor = 2 * time.Second, 5 * time.Second

var errClosedStdout = errors.New("closed its stdout")

// Spec says how to start a worker. No shell is involved.
type Spec struct {
	// Command is the program and its arguments, and Env its whole environment.
	Command, Env []string
	// Stderr is nil to discard it.
	Stderr *os.File
	// JSON makes a line that is not JSON a fault.
	JSON bool
}

// News is one of a process's answers, or else its end, which comes last.
type News struct {
	Answer []byte
	// Ended is why, in words that follow "the worker". It quotes none of the worker's output.
	Ended error
	// Unread is set if it had taken in nothing of the line that it was last asked. Only Linux can always tell.
	Unread bool
	// Garbage is the start of the output that it was killed for.
	Garbage []byte
}

// Process is safe for concurrent use.
type Process struct {
	cmd           *exec.Cmd
	stdin, stdout *os.File
	questions     chan []byte
	// asked is set from just before a line is written until its answer is complete.
	asked atomic.Bool

	mu sync.Mutex
	// group is nil once the process and all that it started have been killed.
	group *group
	// fault is why it was killed.
	fault   error
	garbage []byte
	// written counts the bytes of the latest question that have gone into the pipe.
	written int
}

// Start calls tell with the News of the process, one at a time, on other goroutines.
func Start(spec Spec, tell func(News)) (*Process, error) {
	p := &Process{questions: make(chan []byte, 1)}
	started := make(chan error)
	go func() {
		// Linux kills the process when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.start(spec)
		if started <- err; err == nil {
			p.supervise(spec, tell)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("could not be started: %w", err)
	}
	return p, nil
}

func (p *Process) start(spec Spec) error {
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close())
	}
	defer theirStdout.Close()
	p.stdin, p.stdout, p.cmd = stdin, stdout, exec.Command(spec.Command[0], spec.Command[1:]...)
	if p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout = spec.Env, theirStdin, theirStdout; spec.Stderr != nil {
		p.cmd.Stderr = spec.Stderr
	}
	if p.group, err = startGroup(p.cmd); err != nil {
		return errors.Join(err, stdin.Close(), stdout.Close())
	}
	return nil
}

func (p *Process) supervise(spec Spec, tell func(News)) {
	exited := make(chan struct{})
	var writing, reading sync.WaitGroup
	writing.Go(func() { p.write(exited) })
	reading.Go(func() {
		p.read(spec.JSON, tell)
		select {
		case <-exited:
		case <-time.After(muteFor):
			p.Kill(errClosedStdout)
		}
	})
	_ = p.cmd.Wait() // ProcessState tells
	close(exited)

	p.mu.Lock()
	p.group.close()
	p.group = nil
	p.mu.Unlock()

	// A descendant that has left the group may hold the pipes open.
	giveUp := time.AfterFunc(lingerFor, p.closePipes)
	reading.Wait()
	writing.Wait()
	p.mu.Lock()
	news := News{Ended: p.fault, Garbage: p.garbage, Unread: pending(p.stdin) >= p.written}
	p.mu.Unlock()
	giveUp.Stop()
	p.closePipes()
	if state := p.cmd.ProcessState; (news.Ended == nil || errors.Is(news.Ended, errClosedStdout)) && state != nil && state.Exited() {
		news.Ended = fmt.Errorf("exited with status %d", state.ExitCode())
	} else if news.Ended == nil {
		news.Ended = fmt.Errorf("ended with %v", state)
	}
	tell(news)
}

func (p *Process) closePipes() {
	_, _ = p.stdin.Close(), p.stdout.Close() // they may be closed already
}

// Ask sends a line, with its newline, and does not wait. The last one must have been answered.
func (p *Process) Ask(line []byte) {
	select {
	case p.questions <- line:
	default:
		p.Kill(errUnasked)
	}
}

func (p *Process) write(exited <-chan struct{}) {
	for {
		select {
		case line := <-p.questions:
			p.asked.Store(true)
			n, _ := p.stdin.Write(line) // a worker that takes no more exits, or runs out of time
			p.setWritten(n)
		case <-exited:
			if !p.asked.Load() {
				p.setWritten(0)
			}
			return
		}
	}
}

func (p *Process) setWritten(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written = n
}

func (p *Process) read(wantJSON bool, tell func(News)) {
	lines, chunk := framer{json: wantJSON}, make([]byte, 32<<10)
	for {
		n, err := p.stdout.Read(chunk)
		if err != nil {
			return
		}
		answer, fault := []byte(nil), errUnasked
		if p.asked.Load() {
			answer, fault = lines.feed(chunk[:n])
		}
		// A reader of JSON may leave the newline.
		if answer != nil && pending(p.stdin) > 1 {
			fault = errUnasked
		}
		if fault != nil {
			p.killFor(fault, lines.excerpt(chunk[:n]))
			return
		}
		if answer != nil {
			p.asked.Store(false)
			tell(News{Answer: answer})
		}
	}
}

// Kill ends the process and all that it started. The first cause becomes News.Ended.
func (p *Process) Kill(cause error) { p.killFor(cause, nil) }

func (p *Process) killFor(cause error, garbage []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault == nil {
		p.fault, p.garbage = cause, garbage
	}
	if p.group != nil {
		p.group.kill()
	}
}

// Dismiss closes the process's stdin, which asks it to exit.
func (p *Process) Dismiss() { _ = p.stdin.Close() }

// Terminate sends SIGTERM to the process and all that it started. Where there are no signals it kills.
func (p *Process) Terminate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.group != nil {
		p.group.terminate()
	}
}

// Frozen reports whether a signal has stopped the process. Only Linux can tell.
func (p *Process) Frozen() bool { return frozen(p.cmd.Process.Pid) }

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
)

const (
	setupPatience = time.Minute
	loopback      = "127.0.0.1"
)

var errEnded = errors.New("ended before it was ready")

// aim is what a peer's settings should favour in a scenario.
type aim int

const (
	promptAlarms aim = iota
	manyMessages
	fewBytes
	lowLatency
)

// trial is one run of one system in one scenario. It owns every process and connection of that run.
type trial struct {
	ctx      context.Context
	tools    *tools
	system   system
	aim      aim
	link     netem.Shape // as the hand-tuned peers know it
	duration time.Duration
	dir      string
	network  network
	// ready returns once the trials beside this one have been set up too.
	ready func()

	cleanups []func()
	running  sync.WaitGroup
	children []*child
}

func (t *trial) atEnd(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) close() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
	t.running.Wait()
}

// sleep returns early, with an error, if the command is interrupted.
func (t *trial) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
	return t.ctx.Err()
}

// await calls done at intervals until it is true or fails.
func (t *trial) await(what string, every time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(setupPatience); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := t.sleep(every); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v in vain for %s", setupPatience, what)
}

// file writes a configuration, and returns its path.
func (t *trial) file(name, text string) (string, error) {
	path := filepath.Join(t.dir, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

func (t *trial) dial(at site, address string) (conn net.Conn, err error) {
	err = t.network.within(at, func() error {
		conn, err = net.DialTimeout("tcp", address, setupPatience)
		return err
	})
	if err == nil {
		t.atEnd(func() { conn.Close() })
	}
	return conn, err
}

// child is a process of the trial.
type child struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// spawn starts a process, and returns the groups of what its stderr says when it is ready.
// It is killed at the end, since nats-server may never finish a shutdown with a backlog.
func (t *trial) spawn(at site, cmd *exec.Cmd, ready string) (groups []string, err error) {
	log, err := os.CreateTemp(t.dir, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr, cmd.Env, cmd.Dir = log, []string{}, t.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if err := t.network.within(at, cmd.Start); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, log: log.Name(), ended: make(chan struct{})}
	t.running.Go(func() {
		defer close(c.ended)
		_ = cmd.Wait() // ProcessState tells
	})
	t.atEnd(func() { _ = cmd.Process.Kill() }) // it may have ended
	pattern := regexp.MustCompile(ready)
	err = t.await(filepath.Base(cmd.Path)+" to start", 10*time.Millisecond, func() (bool, error) {
		ended := c.hasEnded()
		if groups = pattern.FindStringSubmatch(c.said()); groups == nil && ended {
			return false, fmt.Errorf("%s %w: %s", filepath.Base(cmd.Path), errEnded, ending(c.said()))
		}
		return groups != nil, nil
	})
	if err != nil {
		return nil, err
	}
	t.children = append(t.children, c)
	return groups[1:], nil
}

func (c *child) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (c *child) said() string {
	text, _ := os.ReadFile(c.log) // what cannot be read has not been said
	return string(text)
}

// ending is as much of a program's output as fits in an error.
func ending(text string) string { return text[max(len(text)-400, 0):] }

// crashes tells of the processes that have failed, whose trial's figures would mislead.
func (t *trial) crashes() (err error) {
	for _, c := range t.children {
		if c.hasEnded() && !c.cmd.ProcessState.Success() {
			err = errors.Join(err, fmt.Errorf("%s ended with %v: %s", filepath.Base(c.cmd.Path), c.cmd.ProcessState, ending(c.said())))
		}
	}
	return err
}

// addresses are a broker's two listeners, and at the plant the address that it dials.
type addresses struct{ clients, link, hub string }

// startOnFreePorts starts two brokers that cannot pick their own ports, and returns where they serve clients.
func (t *trial) startOnFreePorts(start func(site, addresses) error) (clients [2]string, err error) {
	var a addresses
	for _, at := range []site{control, plant} {
		err = errEnded
		for try := 0; try < 3 && errors.Is(err, errEnded); try++ { // another process may take a port first
			if a.clients, err = t.freeAddress(at, loopback); err == nil {
				a.link, err = t.freeAddress(at, t.network.host(at))
			}
			if err == nil {
				err = start(at, a)
			}
		}
		if err != nil {
			return clients, err
		}
		if clients[at] = a.clients; at == control {
			a.hub = t.network.route(a.link)
		}
	}
	return clients, nil
}

func (t *trial) freeAddress(at site, host string) (address string, err error) {
	err = t.network.within(at, func() error {
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			return err
		}
		address = listener.Addr().String()
		return listener.Close()
	})
	return address, err
}

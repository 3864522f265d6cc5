//go:build linux

package main

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// namespace is a network namespace with no name, so that the kernel removes it however this process ends.
type namespace struct{ file *os.File }

func (t *trial) newNamespace() (*namespace, error) {
	n := new(namespace)
	err := away(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		n.file, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, err
	}
	t.atEnd(func() { n.file.Close() })
	return n, nil
}

func (n *namespace) within(f func() error) error {
	return away(func() error {
		if err := unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return f()
	})
}

// away lets f move its thread to another namespace, and brings it back.
func away(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	defer home.Close()
	err = f()
	if stuck := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); stuck != nil {
		runtime.LockOSThread() // no other goroutine may have it
		if err == nil {
			err = fmt.Errorf("leaving a network namespace: %w", stuck)
		}
	}
	return err
}

// newTun makes a device whose IP packets are read from and written to the file.
func (t *trial) newTun(n *namespace, name string) (device *os.File, err error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	err = n.within(func() error {
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
		device = os.NewFile(uintptr(fd), name) // only now can it be polled
		t.atEnd(func() { device.Close() })
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("making a tun device: %w", err)
	}
	return device, nil
}

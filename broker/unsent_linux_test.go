package broker

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestALinksBacklogStaysOutOfItsSocket(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	near, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(listener.Addr().String())))
	must(t, err)
	defer near.Close()
	far, err := listener.AcceptTCP()
	must(t, err)
	defer far.Close()
	must(t, far.SetReadBuffer(16<<10)) // one that may grow keeps taking a trickle

	// Nobody reads, so TCP soon holds data back.
	await, frame := watchUnsent(near), make([]byte, 600)
	for giveUp := time.Now().Add(30 * time.Second); err == nil; {
		must(t, near.SetWriteDeadline(giveUp))
		_, err = near.Write(frame)
		must(t, err)
		must(t, near.SetWriteDeadline(time.Now().Add(500*time.Millisecond)))
		err = await()
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the wait ended with %v, and not at its deadline", err)
	}
	raw, err := near.SyscallConn()
	must(t, err)
	var unsent int
	must(t, raw.Control(func(fd uintptr) { unsent, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) }))
	if must(t, err); unsent > unsentBytes+len(frame) {
		t.Errorf("the socket holds %d bytes unsent", unsent)
	}

	must(t, near.SetWriteDeadline(time.Now().Add(time.Minute)))
	go func() { _, _ = io.Copy(io.Discard, far) }() // until it is closed
	must(t, await())
}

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
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(err)
	defer listener.Close()
	near, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(listener.Addr().String())))
	must(err)
	defer near.Close()
	far, err := listener.AcceptTCP()
	must(err)
	defer far.Close()
	must(far.SetReadBuffer(16 << 10)) // one that may grow keeps taking a trickle

	// Nobody reads, so TCP soon holds data back.
	await, frame := watchUnsent(near), make([]byte, 600)
	for patience := time.Now().Add(30 * time.Second); err == nil; {
		must(near.SetWriteDeadline(patience))
		_, err = near.Write(frame)
		must(err)
		must(near.SetWriteDeadline(time.Now().Add(500 * time.Millisecond)))
		err = await()
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the wait ended with %v, and not at its deadline", err)
	}
	raw, err := near.SyscallConn()
	must(err)
	var unsent int
	must(raw.Control(func(fd uintptr) { unsent, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQNSD) }))
	if must(err); unsent > unsentBytes+len(frame) {
		t.Errorf("the socket holds %d bytes unsent", unsent)
	}

	must(near.SetWriteDeadline(time.Now().Add(time.Minute)))
	go func() { _, _ = io.Copy(io.Discard, far) }() // until it is closed
	must(await())
}

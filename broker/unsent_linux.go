package broker

import (
	"net"

	"golang.org/x/sys/unix"
)

// unsentBytes is twice what a link's socket may hold unsent when the link chooses its next frame.
const unsentBytes = 1024

// watchUnsent returns a function that waits until TCP has sent nearly all that was written to the socket.
// TCP holds data back after a loss, and BBR does every 10 s. The backlog then stays where an alarm can overtake it.
func watchUnsent(socket *net.TCPConn) (await func() error) {
	raw, err := socket.SyscallConn()
	if err == nil {
		// Control fails only on a closed socket, which await then reports.
		_ = raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
	if err != nil {
		return func() error { return nil } // the pace alone then bounds the backlog
	}
	// A write would not block, since it joins the last unsent segment. And only a poll has the kernel wake us later.
	polled := make([]unix.PollFd, 1)
	writable := func(fd uintptr) bool {
		polled[0] = unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT}
		ready, err := unix.Poll(polled, 0)
		return ready > 0 || err != nil
	}
	return func() error { return raw.Write(writable) }
}

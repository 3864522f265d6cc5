//go:build !linux

package broker

import "net"

// watchUnsent waits for nothing here, so the pace alone bounds what a socket holds.
func watchUnsent(*net.TCPConn) (await func() error) { return func() error { return nil } }

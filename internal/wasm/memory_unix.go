//go:build unix

package wasm

import "golang.org/x/sys/unix"

// allocate keeps modules' memory out of Go's heap, where it would pace the collector and be returned late.
func allocate(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
}

func release(reserved []byte) {
	_ = unix.Munmap(reserved) // it fails only for what allocate did not return
}

package wasm

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// allocate commits all of it, but Windows provides a page only when it is touched.
func allocate(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), nil
}

func release(reserved []byte) {
	_ = windows.VirtualFree(uintptr(unsafe.Pointer(&reserved[0])), 0, windows.MEM_RELEASE) // it fails only for what allocate did not return
}

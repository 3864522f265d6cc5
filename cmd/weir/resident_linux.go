package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseStartupPages unmaps the program's own code and constants. Starting touches nearly all of them, and
// running only a part, which comes back from the system's cache as it is used.
func releaseStartupPages() {
	program, err := os.Executable()
	if err != nil {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it they stay
	var start, end uintptr
	ours := false
	for line := range strings.Lines(string(mappings)) {
		switch name, rest, _ := strings.Cut(line, " "); {
		case !strings.HasSuffix(name, ":"):
			_, err := fmt.Sscanf(name, "%x-%x", &start, &end)
			ours = err == nil && strings.HasPrefix(rest, "r-") && strings.HasSuffix(rest, " "+program+"\n")
		case ours && name == "Anonymous:" && strings.TrimSpace(rest) == "0 kB": // a loader or a debugger has changed none of it
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // it is only advice
		}
	}
}

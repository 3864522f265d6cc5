// Package freemem tells how much more memory this process could use.
package freemem

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/mem"
)

// Bytes is the least of what the machine and the process's control groups have left. It is 0 if the system does not say.
func Bytes() int64 {
	machine, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return withinGroups(os.DirFS("/"), int64(min(machine.Available, 1<<62)))
}

// withinGroups reads version 2 of Linux's control groups. Files that are only cached count as free.
func withinGroups(root fs.FS, free int64) int64 {
	own, ok := after(root, "proc/self/cgroup", "0::")
	if !ok {
		return free
	}
	for group := path.Clean("/" + own); ; group = path.Dir(group) {
		number := func(file, key string) (int64, bool) {
			text, _ := after(root, path.Join("sys/fs/cgroup", group, file), key)
			n, err := strconv.ParseInt(text, 10, 64)
			return n, err == nil
		}
		if limit, limited := number("memory.max", ""); limited {
			used, _ := number("memory.current", "")
			cached, _ := number("memory.stat", "inactive_file ")
			free = max(min(free, limit-used+cached), 0)
		}
		if group == "/" {
			return free
		}
	}
}

// after returns the rest of a file's first line that starts with a key.
func after(root fs.FS, file, key string) (string, bool) {
	text, _ := fs.ReadFile(root, file) // one that is missing has no such line
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			return strings.TrimSpace(rest), true
		}
	}
	return "", false
}

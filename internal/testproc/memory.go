//go:build linux

package testproc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// PeakRSS is the most memory, in bytes, that the process has had resident.
func (p *Process) PeakRSS() (bytes int64) {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	Must(p.t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &bytes)
	Must(p.t, err)
	return bytes << 10
}

// Memory copies all that the process can write to, piece by piece, as a core dump would.
func (p *Process) Memory(to io.Writer) error {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.cmd.Process.Pid))
	if err != nil {
		return err
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", p.cmd.Process.Pid))
	if err != nil {
		return err
	}
	defer memory.Close()
	buffer := make([]byte, 1<<20)
	for line := range strings.Lines(string(maps)) {
		var start, end int64
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &rights); err != nil || rights != "rw-p" {
			continue
		}
		// EIO is for a piece that it has given back meanwhile.
		if _, err := io.CopyBuffer(to, io.NewSectionReader(memory, start, end-start), buffer); err != nil && !errors.Is(err, syscall.EIO) {
			return err
		}
	}
	return nil
}

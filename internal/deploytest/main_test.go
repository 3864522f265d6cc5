//go:build linux

package deploytest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

func TestMain(m *testing.M) { testproc.Main(m) }

// inRepository makes a path from the repository's root absolute.
func inRepository(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", name))
	testproc.Must(t, err)
	return path
}

func deployed(t *testing.T, name string) string { return inRepository(t, "deployments/"+name) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testproc.Must(t, err)
	return string(text)
}

// adapt copies a file into dir, and replaces each old text, which must be there, with the new one after it.
func adapt(t *testing.T, path, dir string, oldNew ...string) string {
	t.Helper()
	text := read(t, path)
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("%s has no %q", path, oldNew[i])
		}
	}
	copied := filepath.Join(dir, filepath.Base(path))
	testproc.Must(t, os.WriteFile(copied, []byte(strings.NewReplacer(oldNew...).Replace(text)), 0o600))
	return copied
}

// need skips the test unless the programs are installed.
func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
}

// command runs in dir, with further variables.
func command(dir string, env []string, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	return cmd
}

// succeed returns what the command printed, on either stream.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	return succeed(t, exec.Command(name, args...))
}

// freeAddress is for the programs that do not say which port they took.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	testproc.Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

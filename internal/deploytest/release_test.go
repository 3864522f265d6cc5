//go:build linux

package deploytest

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

const module = "github.com/weir-mesh/weir"

// go install refuses a module that has either.
func TestGoModNeitherReplacesNorExcludes(t *testing.T) {
	out, err := exec.Command("go", "mod", "edit", "-json", inRepository(t, "go.mod")).Output()
	testproc.Must(t, err)
	var mod struct{ Require, Replace, Exclude []json.RawMessage }
	testproc.Must(t, json.Unmarshal(out, &mod))
	if len(mod.Require) == 0 || len(mod.Replace)+len(mod.Exclude) > 0 {
		t.Errorf("go.mod requires %d modules, replaces %s and excludes %s", len(mod.Require), mod.Replace, mod.Exclude)
	}
}

func TestTheClientLinksNoServer(t *testing.T) {
	linked := run(t, "go", "list", "-deps", module+"/client")
	if !strings.Contains(linked, "github.com/nats-io/nats.go\n") {
		t.Fatalf("these are not the client's packages:\n%s", linked)
	}
	for _, name := range []string{"github.com/nats-io/nats-server", module + "/broker", module + "/internal/mesh", "github.com/tetratelabs/wazero", "go.etcd.io/bbolt"} {
		if strings.Contains(linked, name) {
			t.Errorf("the client links %s", name)
		}
	}
}

func TestTheReleaseScriptRefusesBadArguments(t *testing.T) {
	need(t, "bash")
	fresh, used := filepath.Join(t.TempDir(), "dist"), t.TempDir()
	testproc.Must(t, os.WriteFile(filepath.Join(used, "notes"), nil, 0o600))
	for want, args := range map[string][]string{
		"is missing":                {"1.2.0"},
		"give one like 1.2.0":       {"latest", fresh},
		`no target "plan9/mips"`:    {"1.2.0", fresh, "darwin/arm64", "plan9/mips"},
		"is not an empty directory": {"1.2.0", used, "darwin/arm64"},
	} {
		out, err := exec.Command(deployed(t, "release.sh"), args...).CombinedOutput()
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(string(out), want) {
			t.Errorf("%q: got %v and %q, want exit 2 and %q", args, err, out, want)
		}
	}
	if _, err := os.Stat(fresh); err == nil {
		t.Error("a refused run has made its directory")
	}
}

func skipUnlessInstalling(t *testing.T) {
	if os.Getenv("WEIR_TEST_INSTALL") == "" {
		t.Skip("it builds for minutes; set WEIR_TEST_INSTALL=1")
	}
}

// runDemo runs it in an empty directory, with no environment.
func runDemo(t *testing.T, program string) {
	t.Helper()
	cmd := exec.Command(program, "demo")
	cmd.Dir = t.TempDir()
	demo := testproc.Exec(t, cmd)
	demo.Exits(0)
	if out := demo.Stdout.String(); !strings.Contains(out, "valve") {
		t.Errorf("the demo did not get to its leak:\n%s", out)
	}
}

func TestTheDemoRunsFromTheDebianPackage(t *testing.T) {
	skipUnlessInstalling(t)
	need(t, "dpkg-deb")
	dist, root := t.TempDir(), t.TempDir()
	run(t, deployed(t, "release.sh"), "1.2.0-rc.1", dist, "linux/"+runtime.GOARCH)
	succeed(t, command(dist, nil, "sha256sum", "--check", "--strict", "SHA256SUMS"))
	run(t, "dpkg-deb", "--extract", filepath.Join(dist, "weir_1.2.0~rc.1_"+runtime.GOARCH+".deb"), root)
	program := filepath.Join(root, "usr", "bin", "weir")
	if out := run(t, program, "version"); !strings.Contains(out, "v1.2.0-rc.1") {
		t.Errorf("weir version says %q", out)
	}
	runDemo(t, program)
}

func TestTheDemoRunsFromAGitURL(t *testing.T) {
	skipUnlessInstalling(t)
	url := "file://" + inRepository(t, "")
	t.Run("git clone", func(t *testing.T) {
		dir := t.TempDir()
		run(t, "git", "clone", "--quiet", url, dir)
		succeed(t, command(dir, nil, "go", "build", "./cmd/weir"))
		runDemo(t, filepath.Join(dir, "weir"))
	})
	t.Run("go install", func(t *testing.T) {
		// A module cache of its own, filled from the usual one, keeps this commit out of that, and needs no network.
		dir, usual := t.TempDir(), strings.TrimSpace(run(t, "go", "env", "GOMODCACHE"))
		succeed(t, command(inRepository(t, ""), nil, "go", "mod", "download"))
		commit := strings.TrimSpace(run(t, "git", "rev-parse", "HEAD"))
		succeed(t, command(dir, []string{
			"GOBIN=" + dir, "GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath",
			"GOPROXY=file://" + usual + "/cache/download", "GONOPROXY=" + module, "GOSUMDB=off", "GOVCS=*:git", "GIT_ALLOW_PROTOCOL=file",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + url + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		}, "go", "install", module+"/cmd/weir@"+commit))
		runDemo(t, filepath.Join(dir, "weir"))
	})
}

//go:build linux

package deploytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

const (
	anyPort  = "127.0.0.1:0"
	password = `a $ecret & a | too`
)

// site is a running node, and the environment of its clients.
type site struct {
	*testproc.Process
	t          *testing.T
	env        []string
	http, link string
}

// startSite checks dir/weir.yaml as it is, and runs it on loopback.
func startSite(t *testing.T, dir string, env []string, flags ...string) *site {
	t.Helper()
	args := []string{"node", "--config", "weir.yaml", "--store", t.TempDir()}
	succeed(t, command(dir, nil, testproc.Weir(t), append(args, "--check")...))
	cmd := exec.Command(testproc.Weir(t), slices.Concat(args, []string{"--listen", anyPort, "--http", anyPort}, flags)...)
	cmd.Dir, cmd.Env = dir, env
	node := testproc.Exec(t, cmd)
	ready := node.Await(`msg=ready .*nats=(\S+) http=(\S+) .*link=(\S+) `)
	return &site{Process: node, t: t, env: append(slices.Clip(env), "WEIR_URL="+ready[1]), http: ready[2], link: ready[3]}
}

func (s *site) client(args ...string) *testproc.Process {
	s.t.Helper()
	cmd := exec.Command(testproc.Weir(s.t), args...)
	cmd.Env = s.env
	return testproc.Exec(s.t, cmd)
}

func login(user string) []string { return []string{"NATS_USER=" + user, "NATS_PASSWORD=" + password} }

// setUp does what the Compose file's service of that name does.
func setUp(t *testing.T, dir string) {
	t.Helper()
	bin := t.TempDir()
	testproc.Must(t, os.Symlink(testproc.Weir(t), filepath.Join(bin, "weir")))
	env := []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "FIELD_PASSWORD=" + password, "RELAY_PASSWORD=" + password, "CONTROL_PASSWORD=" + password}
	succeed(t, command("", env, "sh", deployed(t, "compose/sites/setup.sh"), dir, fmt.Sprint(os.Getuid())))
}

// plant is the Compose file's three sites.
type plant struct{ field, relay, control *site }

func startPlant(t *testing.T, env ...string) (p plant) {
	t.Helper()
	dir := t.TempDir()
	setUp(t, dir)
	p.relay = startSite(t, filepath.Join(dir, "relay"), append(login("carrier"), env...), "--link-listen", anyPort)
	p.field = startSite(t, filepath.Join(dir, "field"), append(login("plc"), env...), "--peer", p.relay.link)
	p.control = startSite(t, filepath.Join(dir, "control"), append(login("panel"), env...), "--peer", p.relay.link)
	awaitRoute(p.field, "control")
	awaitRoute(p.control, "field")
	return p
}

func awaitRoute(from *site, to string) {
	from.t.Helper()
	patiently(from.t, "a route to "+to, func() bool {
		status := from.client("status", "--json")
		status.Exits(0)
		return strings.Contains(status.Stdout.String(), `"to":"`+to+`"`)
	})
}

func TestSetupKeepsTheCredsThatItHasMade(t *testing.T) {
	dir := t.TempDir()
	setUp(t, dir)
	creds := filepath.Join(dir, "field", "node.creds")
	first := read(t, creds)
	if setUp(t, dir); read(t, creds) != first {
		t.Error("the second run has changed the creds")
	}
}

func TestThePackagedConfigurationRuns(t *testing.T) {
	node := startSite(t, deployed(t, "systemd"), nil)
	node.client("pub", "plant.tank1.level", "97", "--delivery", "at-least-once").Exits(0)
	node.Stop()
}

func TestTheKubernetesConfigurationRunsOnceItHasAPassword(t *testing.T) {
	weir, dir, config := testproc.Weir(t), t.TempDir(), deployed(t, "kubernetes/weir.yaml")
	keys := filepath.Join(dir, "creds")
	run(t, weir, "keys", "init", keys)
	run(t, weir, "keys", "issue", keys, "node")
	if out, err := command(dir, nil, weir, "node", "--config", config, "--store", "off", "--check").CombinedOutput(); err == nil || !strings.Contains(string(out), "weir keys password") {
		t.Errorf("with no password, the check says %q", out)
	}

	hashing := exec.Command(weir, "keys", "password")
	hashing.Stdin = strings.NewReader(password)
	hash, err := hashing.Output()
	testproc.Must(t, err)
	adapt(t, config, dir, "PASSWORD-HASH", strings.TrimSpace(string(hash)))
	node := startSite(t, dir, login("panel"), "--link-listen", anyPort)
	node.client("pub", "plant.tank1.valve", "close").Exits(0)
	if body, err := get(node.http + "/healthz"); err != nil {
		t.Errorf("the probe got %q: %v", body, err)
	}
	node.Stop()
}

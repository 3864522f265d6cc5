//go:build linux

package deploytest

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/testproc"
)

func TestSystemdAcceptsTheUnit(t *testing.T) {
	need(t, "systemd-analyze")
	if !strings.Contains(run(t, "systemd-analyze", "--help"), "--offline") {
		t.Skip("systemd-analyze is older than release 250")
	}
	unit := adapt(t, deployed(t, "systemd/weir.service"), t.TempDir(), "/usr/bin/weir", testproc.Weir(t))
	testproc.Must(t, os.Chmod(unit, 0o644))
	// An unknown key is only a warning.
	if out := run(t, "systemd-analyze", "verify", unit); strings.Contains(out, "weir.service") {
		t.Error(out)
	}
	report := strings.TrimSpace(run(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit))
	t.Log(report[strings.LastIndex(report, "\n")+1:])
}

func TestComposeAcceptsItsFileOnlyWithPasswords(t *testing.T) {
	compose := []string{"docker", "compose"}
	if exec.Command("docker", "compose", "version").Run() != nil {
		need(t, "docker-compose")
		compose = []string{"docker-compose"}
	}
	dir, args := deployed(t, "compose"), slices.Concat(compose[1:], []string{"--env-file", os.DevNull, "config"})
	passwords := []string{"FIELD_PASSWORD=a", "RELAY_PASSWORD=b", "CONTROL_PASSWORD=c", "GRAFANA_PASSWORD=d"}
	succeed(t, command(dir, passwords, compose[0], args...))
	for _, given := range passwords {
		name, _, _ := strings.Cut(given, "=")
		if out, err := command(dir, append(passwords, name+"="), compose[0], args...).CombinedOutput(); err == nil || !strings.Contains(string(out), name) {
			t.Errorf("with no %s: %v: %s", name, err, out)
		}
	}
}

func TestPromtoolAcceptsTheConfigurationAndEachAlertFires(t *testing.T) {
	need(t, "promtool")
	run(t, "promtool", "check", "config", deployed(t, "compose/prometheus/prometheus.yml"))
	run(t, "promtool", "test", "rules", deployed(t, "compose/prometheus/alerts_test.yml"))
}

func TestTheCollectorAcceptsItsConfiguration(t *testing.T) {
	need(t, "otelcol")
	run(t, "otelcol", "validate", "--config", deployed(t, "compose/collector.yaml"))
}

func TestShellcheckAcceptsTheScripts(t *testing.T) {
	need(t, "shellcheck")
	succeed(t, command(deployed(t, ""), nil, "shellcheck", "release.sh", "compose/sites/setup.sh", "debian/postinst", "debian/prerm", "debian/postrm"))
}

// The server checks the schema, the rules beyond it, and the pod against the namespace's security level.
func TestAKubernetesAPIServerAcceptsTheManifests(t *testing.T) {
	need(t, "kubectl", "kube-apiserver", "etcd", "openssl")
	dir, etcd, peers, api := t.TempDir(), "http://"+freeAddress(t), "http://"+freeAddress(t), freeAddress(t)
	testproc.Exec(t, exec.Command("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)).Await("ready to serve client requests")

	key, tokens, token := filepath.Join(dir, "key.pem"), filepath.Join(dir, "tokens.csv"), rand.Text()
	run(t, "openssl", "genrsa", "-out", key, "2048")
	testproc.Must(t, os.WriteFile(tokens, []byte(token+",admin,admin,system:masters\n"), 0o600))
	host, port, _ := net.SplitHostPort(api)
	testproc.Exec(t, exec.Command("kube-apiserver", "--etcd-servers", etcd, "--cert-dir", dir, "--token-auth-file", tokens,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.0.0.0/24", "--service-account-issuer", "weir",
		"--service-account-key-file", key, "--service-account-signing-key-file", key))
	kubectl := func(args ...string) *exec.Cmd {
		return exec.Command("kubectl", append(args, "--kubeconfig", os.DevNull, "--cache-dir", filepath.Join(dir, "cache"),
			"--server", "https://"+api, "--token", token, "--certificate-authority", filepath.Join(dir, "apiserver.crt"))...)
	}
	patiently(t, "the API server", func() bool { return kubectl("get", "--raw", "/readyz").Run() == nil })
	t.Log(succeed(t, kubectl("apply", "--kustomize", deployed(t, "kubernetes"), "--validate=strict", "--warnings-as-errors")))
}

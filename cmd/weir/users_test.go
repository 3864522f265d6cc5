package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testtls"
)

func TestUsersLogInAndLearnWhatIsRefused(t *testing.T) {
	dir := t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	weir := func(stdin, args string) (code int, stdout, stderr string) {
		var out, diagnostics bytes.Buffer
		cmd := exec.Command("weir", strings.Fields(args)...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, strings.NewReader(stdin), &out, &diagnostics
		if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
			check(err)
		}
		return cmd.ProcessState.ExitCode(), out.String(), diagnostics.String()
	}
	seed := func(file string) (public string) {
		pair, err := nkeys.CreateUser()
		check(err)
		secret, err := pair.Seed()
		check(errors.Join(err, os.WriteFile(filepath.Join(dir, file), secret, 0o600)))
		public, err = pair.PublicKey()
		check(err)
		return public
	}
	for args, stdin := range map[string]string{"keys password hunter2": "x", "keys password": "", "keys password --json": strings.Repeat("hunter2", 11)} {
		if code, stdout, stderr := weir(stdin, args); code != 2 || strings.Contains(stdout+stderr, "hunter2") {
			t.Errorf("%s: exit %d, %s%s", args, code, stdout, stderr)
		}
	}
	_, hash, _ := weir("hunter2\r\n", "keys password")
	_, text, _ := weir("", "keys token --json")
	var token secretReport
	check(json.Unmarshal([]byte(text), &token))
	testtls.Write(t, dir, "node", "plc", "stranger")
	seed("stranger.nk")
	plant := broker.Subjects{Allow: []string{"plant.>"}}
	node := testmesh.StartWith(t, broker.Config{
		Name: "a", Store: t.TempDir(), Limits: broker.Limits{EventBytes: 1000, BytesPerSecond: 10_000},
		TLS: broker.TLS{Cert: filepath.Join(dir, "node.pem"), Key: filepath.Join(dir, "node.key"), CA: filepath.Join(dir, "ca.pem")},
		Users: []broker.User{
			{Name: "ann", PasswordHash: strings.TrimSpace(hash), Publish: plant}, {Name: "bot", TokenHash: token.Hash, Publish: plant},
			{Name: "edge", NKey: seed("edge.nk"), Publish: plant}, {Name: "plc", Certificate: "plc", Publish: plant},
		},
	})
	const ann = " --user ann --password hunter2"
	for args, says := range map[string]string{
		"pub plant.x 1" + ann:                                        "",
		"pub plant.x 1 --token " + token.Token:                       "",
		"pub plant.x 1 --nkey edge.nk":                               "",
		"pub plant.x 1 --tlscert plc.pem --tlskey plc.key":           "",
		"pub plant.x 1":                                              "refused the login",
		"pub plant.x 1 --user ann --password hunter3":                "refused the login",
		"pub plant.x 1 --token " + token.Hash:                        "refused the login",
		"pub plant.x 1 --nkey stranger.nk":                           "refused the login",
		"pub plant.x 1 --tlscert stranger.pem --tlskey stranger.key": "refused the login",
		"pub office.x 1" + ann:                                       "may not publish",
		"pub office.x 1 --delivery at-least-once" + ann:              "may not publish",
		"pub plant.x " + strings.Repeat("a", 1000) + ann:             "limits.event-size",
		"sub plant.x" + ann:                                          "may not subscribe",
	} {
		code, _, stderr := weir("", args+" --tlsca ca.pem -s "+node.URL())
		if code != min(len(says), 1) || !strings.Contains(stderr, says) {
			t.Errorf("%.80s: exit %d, %s; want %q", args, code, stderr, says)
		}
	}
	if code, _, stderr := weir("", "status -s "+node.URL()+ann); code != 1 || !strings.Contains(stderr, "cannot trust the node") || !strings.Contains(stderr, "--tlsca") {
		t.Errorf("with no authority: exit %d, %s", code, stderr)
	}
	if code, _, stderr := weir("", "status --tlsca ca.pem -s "+testmesh.PlainNATS(t, "me", "secret")); code != 1 || !strings.Contains(stderr, "has no TLS") {
		t.Errorf("with an authority that is not needed: exit %d, %s", code, stderr)
	}
	if code, _, stderr := weir("", "pub plant.x 1 --count 20000 --tlsca ca.pem -s "+node.URL()+ann); code != 1 || !strings.Contains(stderr, "limits.bandwidth") {
		t.Errorf("a flood: exit %d, %s", code, stderr)
	}
}

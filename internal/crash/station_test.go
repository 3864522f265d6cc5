//go:build linux

package crash

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/manual"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/internal/testtls"
)

// recipe is what a section of the manual gives its reader to copy.
type recipe struct {
	files, commands []string
}

func readRecipe(t *testing.T, page, heading string) (r recipe) {
	t.Helper()
	text, err := os.ReadFile(page)
	must(t, err)
	_, section, found := strings.Cut(string(text), "\n## "+heading+"\n")
	if !found {
		t.Fatalf("%s has no section %q", page, heading)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range manual.Blocks(section) {
		switch block.Language {
		case "yaml":
			r.files = append(r.files, block.Text)
		case "sh":
			for line := range strings.Lines(block.Text) {
				if line, _, _ = strings.Cut(line, "#"); strings.TrimSpace(line) != "" {
					r.commands = append(r.commands, strings.TrimSpace(line))
				}
			}
		}
	}
	return r
}

// fillIn replaces pairs of old and new text, each of which must occur.
func fillIn(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("no %q in:\n%s", pair[0], text)
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func passwordOf(user string) string { return "the-secret-of-" + user }

// hashOf runs `weir keys password` itself, as testproc gives a process no stdin.
func hashOf(t *testing.T, user string) string {
	t.Helper()
	command := []string{"go", "run", "-buildvcs=false", "github.com/weir-mesh/weir/cmd/weir"}
	if binary := os.Getenv("WEIR_TEST_BINARY"); binary != "" {
		command = []string{binary}
	}
	cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], "keys", "password")...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(passwordOf(user)+"\n"), t.Output()
	hash, err := cmd.Output()
	must(t, err)
	return strings.TrimSpace(string(hash))
}

// machine is a directory with only the files that the manual puts there.
type machine struct {
	t   *testing.T
	dir string
}

func newMachine(t *testing.T, from string, files ...string) machine {
	t.Helper()
	m := machine{t, t.TempDir()}
	for _, file := range files {
		content, err := os.ReadFile(filepath.Join(from, file))
		must(t, err)
		m.write(filepath.Base(file), string(content))
	}
	return m
}

func (m machine) write(file, content string) {
	m.t.Helper()
	must(m.t, os.WriteFile(filepath.Join(m.dir, file), []byte(content), 0o600))
}

func (m machine) run(line string) *testproc.Process {
	m.t.Helper()
	m.t.Chdir(m.dir)
	return testproc.Run(m.t, strings.Fields(strings.ReplaceAll(line, "'", ""))[1:]...)
}

func awaitPrinted(t *testing.T, sub *testproc.Process, data string) {
	t.Helper()
	testmesh.Eventually(t, data+" from "+sub.String(), func() bool { return strings.Contains(sub.Stdout.String(), "  "+data+"\n") })
}

// It changes the working directory, so it cannot be parallel.
func TestTheManualsStationAndControlRoomWork(t *testing.T) {
	given := readRecipe(t, "../../docs/security.md", "A station behind NAT and its control room")
	if len(given.files) != 2 {
		t.Fatalf("the section has %d YAML files, want 2", len(given.files))
	}
	// take uses up the first command that starts so.
	take := func(start string) string {
		t.Helper()
		i := slices.IndexFunc(given.commands, func(line string) bool { return strings.HasPrefix(line, start) })
		if i < 0 {
			t.Fatalf("the section has no command %q", start)
		}
		line := given.commands[i]
		given.commands = slices.Delete(given.commands, i, i+1)
		return line
	}

	// These need the module's directory: the first run builds weir.
	testproc.Run(t, "--help").Exits(0)
	take("weir keys password")
	controlFile := fillIn(t, given.files[0], "PANEL-HASH", hashOf(t, "panel"), "HISTORIAN-HASH", hashOf(t, "historian"),
		"0.0.0.0:7422", "127.0.0.1:0", "0.0.0.0:4222", "127.0.0.1:0")
	stationFile := fillIn(t, given.files[1], "PLC-HASH", hashOf(t, "plc"))

	office := newMachine(t, "")
	for len(given.commands) > 0 && strings.HasPrefix(given.commands[0], "weir keys ") {
		office.run(take("weir keys ")).Exits(0)
	}
	testtls.Write(t, office.dir, "control")
	control := newMachine(t, office.dir, "keys/control.creds", "control.pem", "control.key")
	station := newMachine(t, office.dir, "keys/station-7.creds", "keys/panel.pub")
	panel := newMachine(t, office.dir, "keys/panel.key", "ca.pem")
	archive := newMachine(t, office.dir, "ca.pem")

	// The flags only move the default ports to free ones.
	control.write("control.yaml", controlFile)
	ready := control.run("weir node -c control.yaml --http 127.0.0.1:0").Await(`msg=ready .*nats=\w+://(\S+) .*link=(\S+) `)
	controlAddress := ready[1]
	station.write("station.yaml", fillIn(t, stationFile, "control.example:7422", ready[2]))
	stationAddress := station.run("weir node -c station.yaml --http 127.0.0.1:0 --listen 127.0.0.1:0").Await(`msg=ready .*nats=\w+://(\S+) `)[1]

	atStation := func(line string) string {
		return fillIn(t, line, "…", passwordOf("plc")) + " -s " + stationAddress
	}
	atControl := func(line, user string) string {
		return fillIn(t, line, "…", passwordOf(user), "control.example:4222", controlAddress)
	}
	for m, status := range map[machine]string{
		station: atStation("weir status --json --user plc --password …"),
		panel:   atControl("weir status --json -s tls://control.example:4222 --tlsca ca.pem --user panel --password …", "panel"),
	} {
		testmesh.Eventually(t, "a route in "+status, func() bool {
			p := m.run(status)
			p.Exits(0)
			return strings.Contains(p.Stdout.String(), `"to":`)
		})
	}

	controller := station.run(atStation(take("weir sub plant.station-7.valve ")))
	historian := archive.run(atControl(take("weir sub 'plant.*.flow' "), "historian"))
	controller.Await(`(?m)^ready`)
	historian.Await(`(?m)^ready`)

	station.run(atStation(take("weir pub plant.station-7.flow 17.2 "))).Exits(0)
	awaitPrinted(t, historian, "17.2")

	signed := atControl(take("weir pub plant.station-7.valve close "), "panel")
	panel.run(fillIn(t, signed, " --sign panel.key", "", " close ", " open ")).Exits(0)
	controller.Await("unsigned|no signature|not signed")
	panel.run(signed).Exits(0)
	awaitPrinted(t, controller, "close")
	if got := controller.Stdout.String(); strings.Count(got, "\n") != 1 {
		t.Errorf("the controller got:\n%swant only the signed command", got)
	}

	for server, options := range map[string][]nats.Option{
		"nats://" + stationAddress: nil,
		"tls://" + controlAddress:  {nats.RootCAs(filepath.Join(office.dir, "ca.pem"))},
	} {
		nc, err := nats.Connect(server, append(options, nats.Timeout(testmesh.Patience))...)
		if nc.Close(); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("connecting to %s with no login: %v, want %v", server, err, nats.ErrAuthorization)
		}
	}
	if len(given.commands) > 0 {
		t.Errorf("the section has commands that this test does not run: %q", given.commands)
	}
}

package backup_test

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/backup"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/storedir"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

var freeze = flag.String("freeze", "", "write a backup of this release to a new `FILE` under testdata")

var valve = mqtttest.Options{ID: "valve", Persistent: true}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configOf(dir string) broker.Config {
	return broker.Config{
		Name: "field", Store: dir, Listen: "127.0.0.1:0", MQTT: "127.0.0.1:0", HTTP: "off",
		Topics: []broker.Topic{{Subject: "cmd.>", MaxPriority: new(8)}}, // for a reply.key
	}
}

func connect(t *testing.T, node *broker.Node) *nats.Conn {
	nc, err := nats.Connect(node.URL(), nats.Timeout(testmesh.Patience))
	check(t, err)
	t.Cleanup(nc.Close)
	return nc
}

// takeSample is of a running node that has some of everything. One command is in a page, and one in the log.
func takeSample(t *testing.T) []byte {
	dir := t.TempDir()
	if runtime.GOOS == "linux" {
		dir = filepath.Join(dir, strings.Repeat("too-long-for-a-socket-", 5))
	} else if len(dir) > 80 {
		t.Skip("the temporary directory's path is too long for a socket")
	}
	node := testmesh.StartWith(t, configOf(dir))
	device := mqtttest.Dial(t, node.MQTTURL(), valve)
	device.Subscribe("cmd/+", 2, 2)
	device.Leave()
	publish := func(m mqtttest.Message) {
		panel := mqtttest.Dial(t, node.MQTTURL(), mqtttest.Options{ID: "panel"})
		panel.Publish(m)
		panel.Leave()
	}
	publish(mqtttest.Message{Topic: "cmd/set", Payload: "1", QoS: 2})
	check(t, node.Close())
	node = testmesh.StartWith(t, configOf(dir))
	publish(mqtttest.Message{Topic: "cmd/set", Payload: "2", QoS: 2})
	publish(mqtttest.Message{Topic: "state/door", Payload: "open", QoS: 1, Retain: true})
	nc := connect(t, node)
	testmesh.AddType(t, nc, "tally", wasmtest.Tally().Bytes(), "")
	testmesh.Submit(t, nc, `{name: count, qos: {delivery: exactly-once}, operators: {
  in: {type: source, subject: flow}, n: {type: tally, in: in}, out: {type: sink, in: n, subject: counted}}}`)
	var file bytes.Buffer
	_, err := backup.Take(t.Context(), dir, &file)
	check(t, err)
	return file.Bytes()
}

func restore(t *testing.T, file []byte) (dir string) {
	dir = t.TempDir()
	m, err := backup.Verify(bytes.NewReader(file))
	check(t, err)
	_, err = backup.Restore(bytes.NewReader(file), dir, m.Taken)
	check(t, err)
	return dir
}

func expectSample(t *testing.T, file []byte) {
	dir := restore(t, file)
	key, err := os.ReadFile(filepath.Join(dir, storedir.ReplyKeyFile))
	if err != nil || len(key) == 0 || !bytes.Contains(file, key) {
		t.Errorf("got a key of %d bytes and %v, want the backup's", len(key), err)
	}
	node := testmesh.StartWith(t, configOf(dir))
	device := mqtttest.Dial(t, node.MQTTURL(), valve)
	device.Expect("cmd/set=1 q2", "cmd/set=2 q2")
	device.Subscribe("state/door", 0, 0)
	device.Expect("state/door=open q0 retained")
	nc := connect(t, node)
	results, err := nc.SubscribeSync("counted")
	check(t, err)
	reading := testmesh.Reading("flow", 1)
	reading.Header.Set("ce-delivery", "exactly-once")
	check(t, nc.PublishMsg(reading))
	_, err = results.NextMsg(testmesh.Patience)
	check(t, err)
	if problems := testmesh.Status(t, node).Problems; len(problems) > 0 {
		t.Errorf("the node has the problems %q", problems)
	}
}

func TestBackupOfARunningNodeHoldsEverything(t *testing.T) {
	file := takeSample(t)
	expectSample(t, file)
	if *freeze != "" {
		check(t, os.WriteFile(filepath.Join("testdata", *freeze), file, 0o600))
	}
}

func frozen(t *testing.T) []byte {
	file, err := os.ReadFile("testdata/format-1.tar")
	check(t, err)
	return file
}

func TestBackupOfFormat1IsRestoredWhole(t *testing.T) { expectSample(t, frozen(t)) }

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if !strings.Contains(path, "__msgs__") { // JetStream removes it in the background
			data, _ := os.ReadFile(path) // a directory has none
			files[path] = string(data)
			return err
		}
		return nil
	}))
	return files
}

func TestStoreOfALaterReleaseIsRefusedAndUntouched(t *testing.T) {
	rewrite := func(name, old, later string) func(string) error {
		return func(dir string) error {
			data, err := os.ReadFile(filepath.Join(dir, name))
			check(t, err)
			return os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll(data, []byte(old), []byte(later)), 0o600)
		}
	}
	const laterType = `{"type":"tally","quantum":true}`
	for says, spoil := range map[string]func(dir string) error{
		"identity.json has format 3, and this release reads formats 1 to 2; run the release that wrote it": rewrite("identity.json", `"format": 2`, `"format": 3`),

		`queries.db: it has the format "format-2", which is of a later release; run that`: rewrite(storedir.QueriesFile, "format-1", "format-2"),
		`mqtt.db: it has the format "format-2", which is of a later release; run that`:    rewrite(storedir.MQTTFile, "format-1", "format-2"),
		"format-2 is from a later release of weir; run that": func(dir string) error {
			return os.Mkdir(filepath.Join(dir, "operators", "format-2"), 0o700)
		},
		".added.json is from a later release of weir; run that": func(dir string) error {
			name := strings.TrimPrefix(module.Digest([]byte(laterType)), "sha256:") + ".added.json"
			return os.WriteFile(filepath.Join(dir, "operators", "format-1", name), []byte(laterType), 0o600)
		},
		"a restore that was cut short; empty the directory": func(dir string) error {
			return os.WriteFile(filepath.Join(dir, storedir.RestoringFile), nil, 0o600)
		},
	} {
		dir := restore(t, frozen(t))
		check(t, spoil(dir))
		before, config := filesIn(t, dir), configOf(dir)
		config.Logger = slog.New(slog.DiscardHandler)
		_, ofStart := broker.Start(t.Context(), config)
		_, ofBackup := backup.Take(t.Context(), dir, new(bytes.Buffer))
		if !strings.Contains(fmt.Sprint(ofStart), says) || !strings.Contains(fmt.Sprint(ofBackup), says) {
			t.Fatalf("a start gives %v, and a backup %v; want errors with %q", ofStart, ofBackup, says)
		}
		if !maps.Equal(filesIn(t, dir), before) {
			t.Errorf("the store has changed, though it was refused with: %v", ofStart)
		}
	}
}

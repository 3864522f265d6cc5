package broker

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/qos"
)

func loadConfigText(t *testing.T, text string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadConfig(path)
}

func TestLoadConfigReadsEveryKey(t *testing.T) {
	want := Config{
		Name: "field-7", Listen: "127.0.0.1:4300", LinkListen: "[::1]:7422", HTTP: "off", Store: "/var/lib/weir",
		Peers:  []string{"relay-1.example:7422", "relay-2.example:7422"},
		Groups: []string{"safety"}, Labels: map[string]string{"site": "Köln", "rack": "007"},
		LinkCosts: map[string]int64{"relay-2": 10},
		Horizon:   new(16), Probe: time.Minute,
		Insecure: true, NoCompression: true,
		Topics: []Topic{
			{
				Subject: "plant.*.alarm", Priority: new(9), MaxLatency: 50 * time.Millisecond, Trace: new(0.25),
				Paths: 2, Quality: "precision=0.9,completeness=1", Period: time.Second, Bandwidth: 64 << 10,
				Delivery: qos.ExactlyOnce, DropOldest: true,
			},
			{Subject: "plant.*.vibration", Priority: new(0), Validity: 2 * time.Second, Supersede: true, TimeField: "ts", Quality: "1 - noise"},
		},
		Limits: Limits{LinkQueueBytes: 4 << 20, StoreBytes: 2 << 30, DurableExpiry: 30 * day},
	}
	if got, err := LoadConfig("testdata/config.yaml"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestLoadConfigTakesOtherSpellings(t *testing.T) {
	for text, want := range map[string]Config{
		"":                                {},
		"topics:\npeers:\nlimits:":        {},
		"name: 12\ncompress: on":          {Name: "12"},
		"http: false\ncompress: false":    {HTTP: "off", NoCompression: true},
		"mqtt: localhost:1883":            {MQTT: "localhost:1883"},
		"mqtt: off":                       {},
		"store: off":                      {Store: "off"},
		"horizon: 0":                      {Horizon: new(0)},
		`horizon: "8"`:                    {Horizon: new(8)},
		"probe: 1m 30s":                   {Probe: 90 * time.Second},
		"store: false":                    {Store: "off"},
		"limits: {durable-expiry: 1.5d}":  {Limits: Limits{DurableExpiry: 36 * time.Hour}},
		"limits: {durable-expiry: 1m30s}": {Limits: Limits{DurableExpiry: 90 * time.Second}},
		"topics: [{subject: a, when-full: refuse}]":       {Topics: []Topic{{Subject: "a"}}},
		"peer: a:1\npeers: [b:2]":                         {Peers: []string{"a:1", "b:2"}},
		"label: [a=1, b=x=y]":                             {Labels: map[string]string{"a": "1", "b": "x=y"}},
		"label: a=1\ninsecure: Yes":                       {Labels: map[string]string{"a": "1"}, Insecure: true},
		"\uFEFFgroups:\r\n- a\r\n- b\r\n":                 {Groups: []string{"a", "b"}},
		"link-costs: [a=1, b = 0]":                        {LinkCosts: map[string]int64{"a": 1, "b": 0}},
		"topics: [{subject: a, quality: .5}]":             {Topics: []Topic{{Subject: "a", Quality: ".5"}}},
		"topics: [{subject: a, quality: e}]":              {Topics: []Topic{{Subject: "a", Quality: "e"}}},
		`topics: [{subject: a, quality: "s==1 ? 1 : 0"}]`: {Topics: []Topic{{Subject: "a", Quality: "s==1 ? 1 : 0"}}},
		`{"topics": [{"subject": "a", "priority": "7"}]}`: {Topics: []Topic{{Subject: "a", Priority: new(7)}}},
	} {
		if got, err := loadConfigText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v; want %+v", text, got, err, want)
		}
	}
}

func TestLoadConfigNamesLineCauseAndRemedy(t *testing.T) {
	const topic = "topics:\n  - subject: a\n    "
	for text, want := range map[string]string{
		"name: a\nlisen: x":                        `:2: unknown key "lisen"; did you mean "listen"?`,
		"LINK_LISTEN: x":                           `:1: unknown key "LINK_LISTEN"; did you mean "link-listen"?`,
		"colour: red":                              `:1: unknown key "colour"; the keys here are adapters, cluster, compress, creds, group,`,
		"- a":                                      `:1: the file is a list; give lines of key: value`,
		"\n\nusers: []":                            `:3: users is empty`,
		"horizon: -1":                              `:1: horizon is "-1"; give a whole number from 0 to 16384`,
		"horizon: 16385":                           `:1: horizon is "16385"; give a whole number from 0 to 16384`,
		"horizon: '16385'":                         `:1: horizon is 16385; give a number of nodes from 0 to 16384`,
		"horizon: 1.5":                             `:1: horizon is "1.5"; give a whole number`,
		"horizon: off":                             `:1: horizon is "off"; give a whole number`,
		"horizon:":                                 `:1: horizon is empty; give a whole number`,
		"probe: 60":                                `:1: probe is "60"; give a duration from 1s to 10m, such as 60s`,
		"probe: often":                             `:1: probe is "often"; give a duration with its unit`,
		"probe: 0s":                                `:1: probe is 0s; give a duration from 1s to 10m`,
		"probe: 1h":                                `:1: probe is 1h0m0s; give a duration from 1s to 10m`,
		"name: a b":                                `:1: name is "a b"; give a name of 1 to 63`,
		"name:":                                    `:1: name is empty; give`,
		"listen: 4222":                             `:1: listen is "4222"; give HOST:PORT`,
		"http: true":                               `:1: http is "true"; give HOST:PORT, such as 127.0.0.1:8422, or off`,
		"insecure: maybe":                          `:1: insecure is "maybe"; give true or false`,
		"peers:\n- a:1\n- nats://b:2":              `:3: peer "nats://b:2" is a URL; leave out nats://`,
		"peers:\n- a:1\n- a:1":                     `:3: peer a:1 is given twice`,
		"peers:\n- a: 1":                           `:2: item 1 of peers is a map; give HOST:PORT`,
		"label: north":                             `:1: the label "north" has no value; give KEY=VALUE`,
		"labels:\n  a: [1]":                        `:2: a is a list; give the label's value`,
		"topics:\n  - priority: 1":                 `:2: item 1 of topics has no subject`,
		"topics:\n  - subjct: a":                   `:2: unknown key "subjct"; did you mean "subject"?`,
		"topics:\n  - subject: a..b":               `:2: topics: the subject "a..b" has an empty token`,
		topic + "priority: 10":                     `:3: priority is "10"; give a whole number from 0 to 9`,
		topic + "priority: high":                   `:3: malformed QoS: priority is "high"`,
		topic + "validity: 2":                      `:3: validity is "2"; give a duration with its unit`,
		topic + "validity: 0s":                     `:3: malformed QoS: validity is "0s"`,
		topic + "max-latency: 1s":                  `:3: unknown key "max-latency"; did you mean "maxlatency"?`,
		topic + "trace: .nan":                      `:3: trace is ".nan"`,
		topic + "delivery: twice":                  `:3: delivery is "twice"; give at-most-once, at-least-once or exactly-once`,
		topic + "when-full: drop":                  `:3: when-full is "drop"; give refuse or drop-oldest`,
		"store: true":                              `:1: store is "true"; give the path of a directory, or off`,
		"limits:\n  store: 0":                      `:2: the limit of the store is 0 bytes`,
		"limits:\n  store: /var/lib/weir":          `:2: store: "/var/lib/weir" is not a size`,
		"limits:\n  durable-expiry: 14":            `:2: durable-expiry is "14"; give a duration with its unit`,
		"limits:\n  durable-expiry: 0s":            `:2: durable-expiry is 0s; give from 1s to 3650d`,
		"limits:\n  durable-expiry: 3651d":         `:2: durable-expiry is 87624h0m0s; give from 1s`,
		"limits:\n  durable-expiry: 1e30d":         `:2: durable-expiry is "1e30d"; give`,
		"limits:\n  durable-expiry: 2 weeks":       `:2: durable-expiry is "2 weeks"; give`,
		topic + "confidentiality: a b":             `:3: group "a b"`,
		topic + "max-priority: high":               `:3: max-priority is "high"`,
		topic + "max-priority: 3\n    priority: 4": `:2: the topic "a": its priority, 4, is above its max-priority`,
		"limits:\n  event-size: 2MiB":              `:2: the limit event-size is 2097152; give from 1 to`,
		"limits:\n  connections: 0":                `:2: the limit connections is 0`,
		"limits:\n  rate: 0":                       `:2: the limit rate is 0; give more, or off`,
		"limits:\n  rate: 1,000":                   `:2: rate: "1,000" is not a whole number`,
		"tls: {cert: a}":                           `:1: tls has no key`,
		"tls: {cert: a, key: b, ca: c}":            `:1: tls has a ca, but with no users`,
		topic + "paths: 1\n  - subject: a":         `:4: the topic "a" is given twice`,
		topic + "paths: 3":                         `:3: paths is "3"; give 1 or 2`,
		topic + "period: 0s":                       `:3: malformed QoS: period is "0s"`,
		topic + "bandwidth: fast":                  `:3: malformed QoS: bandwidth is "fast"`,
		topic + "quality: 1.5":                     `:3: quality is "1.5"; give a number from 0 to 1`,
		topic + "quality: '-0.5'":                  `:3: malformed QoS: quality is "-0.5"`,
		topic + "quality: 0,9":                     `:3: malformed QoS: quality is "0,9"`,
		topic + "quality: 90%":                     `:3: malformed QoS: quality is "90%"`,
		topic + "quality: NaN":                     `:3: malformed QoS: quality is "NaN"`,
		topic + "quality: ' '":                     `:3: malformed QoS: quality is ""`,
		topic + "quality: precison=0.9":            `:3: malformed QoS: quality is "precison=0.9"`,
		topic + "quality: 1 - * noise":             `:3: quality: bad expression at column 5`,
		topic + "quality: noise < 1":               `:3: quality: bad expression at column 7: the result of < is a boolean, not a number`,
		"link-cost:\n  a: 1\n  b: -1":              `:3: b is "-1"; give a whole number from 0 to 1000000`,
		"link-cost:\n  a: dear":                    `:2: link-cost of a is "dear"`,
		"link-cost:\n  b.example:7422: 1":          `:2: link-cost names "b.example:7422", which cannot be a node`,
		"link-cost: [a=1, a=2]":                    `:1: the link-cost a is given twice`,
		"link-cost: 5":                             `:1: link-cost is "5"; give a map such as`,
		"limits:\n  link-queue: 1MiB":              `:2: link-queue is 1048576 bytes, too few`,
		"limits:\n  link-queue: a lot":             `:2: link-queue: "a lot" is not a size`,
	} {
		if _, err := loadConfigText(t, text); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), "weir.yaml"+want) {
			t.Errorf("%q gave %v\nwant %s", text, err, want)
		}
	}
}

func TestLoadConfigRefusesWhatIsNoFile(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent.yaml")} {
		if _, err := LoadConfig(path); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gave %v", path, err)
		}
	}
}

func FuzzReadConfig(f *testing.F) {
	sample, _ := os.ReadFile("testdata/config.yaml")
	f.Add(string(sample))
	f.Add("label: [a=1]\ntopics: [{subject: a, trace: 1e-3}]")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := readConfig(strings.NewReader(text))
		if err != nil {
			if !errors.As(err, new(*yamldoc.Error)) {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		// Listeners and the store are checked later, together with the flags.
		c.Listen, c.LinkListen, c.HTTP, c.Store = "", "", "", "store"
		if _, err := c.checked(); err != nil {
			t.Errorf("a fault was not found by its line: %v", err)
		}
	})
}

package script

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

var line = topology.Topology{Nodes: []string{"a", "b", "c"}, Links: []topology.Link{{A: "a", B: "b"}, {A: "b", B: "c"}}}

var actions = map[string]Action{
	"cut b a":            Cut{Ends{"b", "a"}, false},
	"cut a b silent":     Cut{Ends{"a", "b"}, false},
	"CUT a b Closed":     Cut{Ends{"a", "b"}, true},
	"heal":               Heal{},
	"heal a b":           Heal{Ends{"a", "b"}},
	"loss 2.5%":          Loss{Share: 0.025},
	"loss a b 0%":        Loss{Ends: Ends{"a", "b"}},
	"delay a b 1.5ms":    Delay{Ends{"a", "b"}, 1500 * time.Microsecond},
	"partition a, b":     Partition{Nodes{Names: []string{"a", "b"}}},
	"crash 20%":          Crash{Nodes{Share: 0.2}},
	"leave c":            Leave{Nodes{Names: []string{"c"}}},
	"restart a":          Restart{[]string{"a"}},
	"join d a 1ms c 2ms": Join{"d", []Peer{{"a", time.Millisecond}, {"c", 2 * time.Millisecond}}},
	`subscribe a x.> --name n --where 'unit == "#"' --max-latency=1s`: Subscribe{
		"a", "x.>", "n", qos.Requirement{Where: `unit == "#"`, MaxLatency: time.Second},
	},
	`publish a x --supersede '{"a": 1}' --count 3 --rate 4 --priority 9`: Publish{
		Node: "a", Subject: "x", Data: `{"a": 1}`, Count: 3, Every: 250 * time.Millisecond, Offer: qos.Offer{Priority: 9, Supersede: true},
	},
	"publish a x#1 --size 1KiB --source s": Publish{
		Node: "a", Subject: "x#1", Source: "s", Size: 1024, Count: 1, Every: time.Second, Offer: qos.Offer{Priority: qos.DefaultPriority},
	},
}

func TestReadsEachAction(t *testing.T) {
	for text, want := range actions {
		got, err := Read(strings.NewReader("1m30s "+text+" # why"), line)
		if want := (Script{{1, text, 90 * time.Second, want}}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
}

func TestReadsTextHoweverItWasSaved(t *testing.T) {
	const plain = "# it's a test\n\n9s crash d\n0 cut a b\n0s join d a 1ms\n"
	want := Script{
		{4, "cut a b", 0, Cut{Ends: Ends{"a", "b"}}},
		{5, "join d a 1ms", 0, Join{"d", []Peer{{"a", time.Millisecond}}}},
		{3, "crash d", 9 * time.Second, Crash{Nodes{Names: []string{"d"}}}},
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, "\ufeff" + plain, utf16, strings.TrimSpace(plain), strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"),
		strings.ReplaceAll(plain, " ", "\t "), strings.ReplaceAll(plain, " ", "\u00a0"),
	} {
		if got, err := Read(strings.NewReader(text), line); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v, want %+v", text, got, err, want)
		}
	}
}

func TestRefusalsNameCauseAndRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                       "the script has no actions; add",
		"\ncrash a":                       `line 2: "crash" is not a time; start`,
		"5 crash a":                       `"5" is not a time`,
		"-1s crash a":                     "is not a time",
		"25h crash a":                     "is not a time",
		"1s":                              "has no action; add one of cut,",
		"1s kill a":                       `"kill" is not an action; use`,
		"1s cut a":                        "write TIME cut A B [silent|closed]",
		"1s cut '' ''":                    "write TIME cut",
		"1s cut a c":                      `no link between "a" and "c"`,
		"1s heal a z":                     `no node "z"`,
		"1s crash A":                      `write "a"`,
		"1s crash":                        "write TIME crash",
		"1s crash a 5%":                   "write TIME crash",
		"1s crash NaN%":                   "is not a share",
		"1s loss 0.05":                    "is not a share",
		"1s loss 100%":                    "use cut",
		"1s delay a b 20":                 "with its unit",
		"2s join d a 1ms\n1s crash d":     `line 2: there is no node "d"`,
		"1s join B a 1ms":                 "use restart",
		"1s join d a 1ms a 2ms":           "named twice",
		"1s join d.e a 1ms":               `"d.e"`,
		"1s subscribe a x --where 'a":     "quote is not closed",
		"1s subscribe a x --where '1 +'":  "line 1: ",
		"1s subscribe a x --slack 1s":     "add an order",
		"1s subscribe a x --colour red":   `no requirement "colour"`,
		"1s subscribe a x --signed-by k":  "not simulated",
		"1s subscribe a x..y":             "line 1: ",
		"1s publish a x.*":                "line 1: ",
		"1s publish a x --count":          "has no value",
		"1s publish a x --count 0":        "from 1 to",
		"1s publish a x --rate NaN":       "events a second",
		"1s publish a x --size 2MiB":      "up to 1MiB",
		"1s publish a x y --size 9":       "leave one out",
		"1s publish a x --max-latency 1s": "maxlatency",
		"1s publish a x --priority 10":    "priority",
		"1s publish a x --count 999999":   "more than 24h",

		strings.Repeat("1s subscribe a x --name n\n", 2):                 "line 2: node \"a\" has a subscription named",
		strings.Repeat("1s publish a x --count 600000 --rate 1000\n", 2): "line 2: the script publishes more than",
		strings.Repeat("1s heal\n", MaxSteps+1):                          "line 10001: the script has more than",
		strings.Repeat("#", MaxBytes+1):                                  "larger than 1 MiB",
	} {
		if _, err := Read(strings.NewReader(text), line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for text := range actions {
		f.Add("1s " + text + "\n0s heal # why\r\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Read(strings.NewReader(text), line)
		if err != nil && !strings.HasPrefix(err.Error(), "line ") && !strings.HasPrefix(err.Error(), "the script ") {
			t.Errorf("the error names no line: %v", err)
		}
		for i, step := range s {
			if step.Action == nil || step.At < 0 || step.At > MaxTime || i > 0 && step.At < s[i-1].At {
				t.Errorf("step %d is %+v", i, step)
			}
		}
	})
}

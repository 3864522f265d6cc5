package operators_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/operators"
)

const nodeFile = `name: a
restrictions:
  host: [filter, aggregate, spectrum@1.0.0]
  system:
    - {lifetime: 720h, limits: {memory: 1MiB, cpu: 0.5}}
    - types: [aggregate]
      parameters:
        window: {min: 1s, max: 1h}
        fn: [avg, p95]
    - {types: added, require: {group: plant, labels: {zone: safe}, nodes: [a, b], free-memory: 1GiB}}
  domains:
    process:
      users: [operator]
      subjects: ["plant.>"]
      rules:
        - {types: [trigger], presets: [valve], idle-timeout: 10m}
        - {types: [generate], deny: true}
`

func parseRestrictions(text string) (operators.Restrictions, error) {
	return operators.ParseRestrictions("n.yaml", strings.NewReader(text))
}

func TestBadRestrictionsAreRefusedWithTheirLine(t *testing.T) {
	for _, c := range [][3]string{
		{"host:", "hosts:", `3: unknown key "hosts"; did you mean "host"?`},
		{"[aggregate]", "[aggreg8]", `6: types: unknown type "aggreg8"; did you mean "aggregate"?`},
		{"@1.0.0", "@one", `3: host: "spectrum@one" has no version or digest`},
		{"720h", "30", `5: lifetime is "30"; give a duration`},
		{"cpu: 0.5", "cpu: 50%", `5: cpu is "50%"; give a share of one core`},
		{"window:", "windw:", `8: unknown parameter "windw"; did you mean "window"?`},
		{"min: 1s", "min: 2h", `8: no value of window lies in that range`},
		{"min: 1s", "min: 10", `8: no value of window lies in that range`},
		{"p95", "mean", `9: fn cannot be "mean"; give one of`},
		{"1GiB", "lots", `10: free-memory is "lots"; give a size`},
		{"[a, b]", "[]", `10: nodes has 0 items`},
		{"plant.>", "plant.>.x", `14: subjects: `},
		{"[valve]", "[valves]", `16: unknown preset "valves"; did you mean "valve"?`},
		{"deny: true", "deny: maybe", `17: deny is "maybe"; give true or false`},
	} {
		if _, err := parseRestrictions(strings.Replace(nodeFile, c[0], c[1], 1)); err == nil || !strings.HasPrefix(err.Error(), "n.yaml:"+c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

func TestAChoiceComparesByWorth(t *testing.T) {
	for value, want := range map[string]bool{"1s": true, "60m": true, "61m": false, "999ms": false, "10": false, "": false} {
		if got := (operators.Choice{Min: "1s", Max: "1h"}).Admits(value); got != want {
			t.Errorf("%q from 1s to 1h: got %v", value, got)
		}
	}
	for value, want := range map[string]bool{"60s": true, "2.0": true, "avg": true, "2s": false, "60": false} {
		if got := (operators.Choice{Values: []string{"1m", "2", "avg"}}).Admits(value); got != want {
			t.Errorf("%q of 1m, 2 and avg: got %v", value, got)
		}
	}
}

func FuzzRestrictionsReadBack(f *testing.F) {
	if _, err := parseRestrictions(nodeFile); err != nil {
		f.Fatal(err)
	}
	f.Add(nodeFile)
	f.Add("restrictions: {host: none}")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRestrictions(text)
		if err != nil || r.Canonical() == "" {
			return
		}
		if again, err := parseRestrictions(r.Canonical()); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%s is read back differently: %v", r.Canonical(), err)
		}
	})
}

package operators_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/schemas"
)

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(filepath.Join("..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(text string) ([]*operators.Query, error) {
	return operators.Parse("q.yaml", strings.NewReader(text))
}

func TestRefusalNamesFileLineAndOperator(t *testing.T) {
	leak := read(t, "examples/leak.yaml")
	for _, c := range [][3]string{
		{"in: level,", "in: close,", `5: operator "low-level": it is part of a cycle`},
		{".valve", ".level", `9: operator "out": the source "level" would take what it publishes`},
		{"type: join", "type: jion", `7: operator "both": unknown type "jion"; did you mean "join"?`},
		{"within", "witin", `7: operator "both": unknown parameter "witin"; did you mean "within"?`},
		{"in: both", "in: bth", `8: operator "close": unknown input "bth"; did you mean "both"?`},
		{"[low-level, low-pressure]", "low-level", `7: operator "both": join takes 2 inputs`},
		{"2s", "-2s", `7: operator "both": within is "-2s"; give a duration`},
		{"value < 20", "value <", `5: operator "low-level": where: bad expression`},
		{"{tank}.valve", "{tnk}.valve", `9: operator "out": no source binds the token {tnk}`},
		{"every: 30s", "every: 30s, with: close", `8: operator "close": with leads back`},
		{"in: close,", "in: both,", `8: operator "close": it leads to no sink`},
		{"with: level", "with: level, apart: [level]", `9: operator "out": it must run apart from "level", and also on the same node`},
		{"with: level", "apart: [levl]", `9: operator "out": apart names an unknown operator "levl"`},
		{"every: 30s", "every: 30s, limits: {timeout: 1s}", `8: operator "close": timeout holds only for an added type`},
		{"every: 30s", "every: 30s, limits: {memory: 1GiB}", `8: operator "close": memory is 1 GiB, and a built-in type keeps at most 4 MiB`},
		{"every: 30s", "every: 30s, require: {lables: {a: b}}", `8: operator "close": unknown requirement "lables"`},
		{"priority", "prio", `10: unknown qos attribute "prio"`},
	} {
		_, err := parse(strings.Replace(leak, c[0], c[1], 1))
		if !errors.Is(err, operators.ErrInvalid) || !strings.HasPrefix(err.Error(), "q.yaml:"+c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
	if _, err := parse(leak + "---\n" + leak); err == nil || !strings.HasPrefix(err.Error(), "q.yaml:12: ") {
		t.Errorf("a name that comes twice: got %v", err)
	}
}

func TestSetKeepsTheStateOrRefuses(t *testing.T) {
	queries, _ := parse(read(t, "examples/battery.yaml"))
	for change, ok := range map[string]bool{
		"warn.when=value <= 5": true, "warn.every=5m": true, "steady.fn=p90": true,
		"steady.fn=sum": false, "steady.window=6": false, "warn.every=x": false, "out.node=a": false, "warn": false,
	} {
		if _, err := queries[0].Set(change); (err == nil) != ok {
			t.Errorf("%s: got %v", change, err)
		}
	}
	if every := queries[0].Operator("warn").Param("every"); every != "1h" {
		t.Errorf("the original's every became %s", every)
	}
}

func TestManualAndSchemaFollowTheDescriptors(t *testing.T) {
	manual := read(t, "docs/queries.md")
	for _, d := range operators.Types() {
		_, row, _ := strings.Cut(manual, "\n| `"+d.Type+"` |")
		row, _, _ = strings.Cut(row, "\n")
		if row == "" || !strings.Contains(schemas.QuerySchema(), `"`+d.Type+`"`) {
			t.Errorf("%s is missing", d.Type)
		}
		for _, p := range d.Params {
			want := "`" + p.Name + "`"
			if p.Default != "" {
				want += " (" + p.Default + ")"
			}
			if !strings.Contains(row, want) || !strings.Contains(schemas.QuerySchema(), `"`+p.Name+`":`) {
				t.Errorf("%s lacks %s", d.Type, want)
			}
		}
	}
	schema, err := yamldoc.Compile(schemas.QuerySchema())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range examples {
		doc, _ := yamldoc.Parse(strings.NewReader(read(t, name)))
		if err := schema.Check(doc); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var examples = []string{"examples/leak.yaml", "examples/battery.yaml", "examples/tank-forecast.yaml"}

func FuzzCanonicalFormReadsBack(f *testing.F) {
	for _, name := range examples {
		queries, err := parse(read(f, name))
		if err != nil {
			f.Fatal(err)
		}
		canonical, _ := queries[0].MarshalJSON()
		f.Add(read(f, name))
		f.Add(string(canonical))
	}
	f.Fuzz(func(t *testing.T, text string) {
		queries, _ := parse(text)
		for _, q := range queries {
			canonical, _ := q.MarshalJSON()
			if again, err := parse(string(canonical)); err != nil || !reflect.DeepEqual(again[0], q) {
				t.Fatalf("%s is read back differently: %v", canonical, err)
			}
		}
	})
}

func BenchmarkParse50000(b *testing.B) {
	queries, _ := parse(read(b, examples[0]))
	one, _ := queries[0].MarshalJSON()
	var file []byte
	for i := range 50_000 {
		file = append(file, bytes.Replace(one, []byte("leak"), fmt.Append(nil, "q", i), 1)...)
	}
	for b.Loop() {
		if all, err := parse(string(file)); len(all) != 50_000 {
			b.Fatal(err)
		}
	}
}

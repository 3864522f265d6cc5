package operators_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/operators"
)

var descriptorFile = `type: spectrum
version: 1.9.0
parameters:
  size: {kind: count, min: 8, max: 4096, default: 256, fixed: true}
  gain: {kind: number, min: 0, default: 1}
  shape: {kind: text, values: [hann, flat], required: true}
presets:
  fine: {size: 1024, shape: hann}
  loud: {gain: 10, shape: hann}
limits: {memory: 32MiB, timeout: 50ms}
implementations:
  fast: {digest: "sha256:` + strings.Repeat("a", 64) + `", require: {labels: {arch: amd64}}}
  plain: {digest: "sha256:` + strings.Repeat("b", 64) + `"}
`

const addedQuery = `name: q
lifetime: 1h
restrictions: [{types: [added], parameters: {size: {max: 1024}}}]
operators:
  in:  {type: source, subject: x}
  fft: {type: spectrum, in: in, shape: flat, apart: [out], limits: {cpu: 0.1}}
  out: {type: sink, in: fft, subject: y}
`

func parseDescriptor(text string) (operators.Descriptor, error) {
	return operators.ParseDescriptor("d.yaml", strings.NewReader(text))
}

func described(t testing.TB, changes ...string) operators.Descriptor {
	t.Helper()
	d, err := parseDescriptor(strings.NewReplacer(changes...).Replace(descriptorFile))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestBadDescriptorsAreRefusedWithTheirLine(t *testing.T) {
	for _, c := range [][3]string{
		{"type: spectrum", "type: filter", `1: type: the name "filter" is weir's own`},
		{"1.9.0", "1.9", `2: version: "1.9" is not valid`},
		{"default: 256", "default: 4", `4: the parameter size cannot be "4"`},
		{"kind: number", "kind: condition", `5: kind: unknown kind "condition"`},
		{"gain: {", "node: {", `5: "node" cannot name a parameter`},
		{"required: true", "default: round", `6: the parameter shape cannot be "round"`},
		{"size: 1024", "size: 9999", `8: size is "9999"; give a whole number from 8 to 4096`},
		{"gain: 10", "gian: 10", `9: unknown parameter "gian"`},
		{"32MiB", "32GiB", `10: memory is "32GiB"`},
		{"sha256:a", "sha256:", `12: digest: `},
	} {
		if _, err := parseDescriptor(strings.Replace(descriptorFile, c[0], c[1], 1)); err == nil || !strings.HasPrefix(err.Error(), "d.yaml:"+c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

func TestAnAddedTypeIsFoundByNameVersionOrDigest(t *testing.T) {
	old, latest, rival := described(t), described(t, "1.9.0", "1.10.0"), described(t, "32MiB", "16MiB")
	for kind, want := range map[string]string{
		"spectrum":                        latest.Digest(),
		"spectrum@" + rival.Digest()[:19]: rival.Digest(),
		"spectrum@1.9.0":                  "two types were added as spectrum@1.9.0; write spectrum@sha256:",
		"spectrum@2.0.0":                  "has not been added; use one of spectrum@1.9.0, spectrum@1.10.0",
		"spektrum":                        `did you mean "spectrum"?`,
	} {
		queries, err := operators.Parse("q", strings.NewReader(strings.Replace(addedQuery, "spectrum", `"`+kind+`"`, 1)), old, latest, rival)
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && queries[0].Operator("fft").Added().Digest() != want {
			t.Errorf("%s: got %v, want %s", kind, err, want)
		}
	}
}

func TestAQueryCarriesItsAddedTypes(t *testing.T) {
	queries, err := operators.Parse("q", strings.NewReader(addedQuery), described(t))
	if err != nil {
		t.Fatal(err)
	}
	canonical, _ := queries[0].MarshalJSON()
	if again, err := parse(string(canonical)); err != nil || !reflect.DeepEqual(again, queries) {
		t.Fatalf("%s is read back differently: %v", canonical, err)
	}
	for change, ok := range map[string]bool{"fft.gain=2.5": true, "fft.preset=loud": true, "fft.gain=-1": false, "fft.size=512": false, "fft.preset=fine": false} {
		if _, err := queries[0].Set(change); (err == nil) != ok {
			t.Errorf("%s: got %v", change, err)
		}
	}
}

func FuzzDescriptorReadsBack(f *testing.F) {
	f.Add(descriptorFile)
	f.Add("{type: a, version: 0.0.1, module: a.wasm, inputs: [left, right]}")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseDescriptor(text)
		if err != nil {
			return
		}
		for i := range d.Implementations {
			d.Implementations[i].Module, d.Implementations[i].Digest = "", "sha256:"+strings.Repeat("c", 64)
		}
		if again, err := parseDescriptor(string(d.Canonical())); err != nil || !reflect.DeepEqual(again, d) {
			t.Fatalf("%s is read back differently: %v", d.Canonical(), err)
		}
	})
}

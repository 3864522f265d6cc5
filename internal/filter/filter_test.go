package filter_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

const reading = `{"value": 3.75, "unit": "bar", "ok": true, "note": null, "Flow Rate": 12, "tags": ["a", "b"],
	"samples": [1, 2, 6], "none": [], "pump": {"id": "p-7", "rpm": 1450}, "parts": [{"n": 1}, {"n": 5}], "serial": 9007199254740993,
	"count": 2, "max": 9, "min": 1, "type": "gauge", "date": "2030-01-02", "len": 4, "duration": 5, "größe": "\u00c4\n", "data": 8}`

func bare(body string) *filter.Input {
	return filter.NewInput(filter.Event{Subject: "plant.a", Node: "field", GivenID: "given", UnixNano: 1_500_000_000, Body: []byte(body)})
}

func compile(t testing.TB, source string) *filter.Program {
	t.Helper()
	p, err := filter.Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// holds checks each condition and its negation.
func holds(t *testing.T, in *filter.Input, conditions ...string) {
	t.Helper()
	for _, condition := range conditions {
		for source, want := range map[string]bool{condition: true, "!(" + condition + ")": false} {
			if got, err := compile(t, source).Match(in); got != want || err != nil {
				t.Errorf("%.200s: got %v, %v; want %v", source, got, err, want)
			}
		}
	}
}

func TestConditions(t *testing.T) {
	holds(t, bare(reading),
		`value > 3.5 && unit == "bar"`, `value >= 3.75 and value <= 3.75`, `not (value < 3.75 or value > 3.75)`, `3 < value < 4`,
		`ok`, `ok == true`, `ok != false`, `value != 3`, `unit < "bas"`, `min < max`, `unit != type`, `ok || absent`, `!(!ok && absent)`,
		`data["Flow Rate"] == 12`, `pump.rpm == 1450`, `data.pump["id"] == "p-7"`, `data.data == 8`, `größe == "Ä\n"`,
		`tags[0] == "a"`, `tags[-1] == "b"`, `samples[count] == 6`, `parts[1].n == 5`,
		`count + max + min + len + duration == 21`, `type == "gauge"`, `max(max, min) == 9`, `date(date) == 1893542400`,
		`note == nil`, `null == note`, `value != nil`, `pump != nil`, `(absent ?? 7) == 7`, `(note ?? absent ?? 1) == 1`, `(value ?? 0) > 3`,
		`(absent.x ?? 1) == 1`, `(tags[5] ?? "") == ""`, `data?.absent == nil`, `absent?.x.y == nil`, `pump?.absent != 3`, `pump?.rpm > 1`,
		`"note" in data`, `"absent" not in data`, `"a" in tags`, `3 not in tags`, `unit in ["psi", "bar"]`, `note in [nil, 1]`,
		`"a" not in data?.absent`, `data?.absent not in [1]`, `count in 1..2`, `value not in 1..1000000000000`,
		`unit contains "a"`, `unit startsWith "ba"`, `unit not endsWith "a"`, `hasSuffix(unit, "r")`, `pump.id matches "(?i)^P-[0-9]+$"`,
		`unit + "/" + type == "bar/gauge"`, `upper(unit) == "BAR"`, `lower(trim(größe)) == "ä"`, `string(count) == "2"`,
		`type(value) == "float"`, `type(unit) == "string"`, `(unit | upper()) == "BAR"`,
		`any(samples, # > 5)`, `all(samples, # < max)`, `none(tags, # == "c")`, `one(parts, .n > 1)`, `all(none, false)`,
		`any([min, max], # == 9)`, `any(samples, #index == 2 && # == 6)`,
		`serial == 9007199254740993`, `serial > 9007199254740992`, `string(serial) == "9007199254740993"`,
		`string(9223372036854775807) == "9223372036854775807"`, `-serial < -9007199254740992`,
		strings.Repeat("value == 1 || ", 100)+"ok",
	)
}

func TestNumbers(t *testing.T) {
	for source, want := range map[string]float64{
		`1 - value / 5`: 0.25, `7 / 2`: 3.5, `7 % count`: 1, `-7 % 4`: -3, `value % 1`: 0.75, `2 ** 10`: 1024, `2 ^ -1`: 0.5, `-value * 4`: -15,
		`abs(-2) + ceil(value) + floor(value) + round(2.5) + sqrt(16)`: 16, `int(value) + float(" 1.5")`: 4.5,
		`ok ? 1 : 0`: 1, `if value > 4 { 1 } else { 0.5 }`: 0.5, `len(unit) + len(tags) + len(pump) + len(größe)`: 9,
		`sum(samples)`: 9, `sum(none)`: 0, `mean(samples)`: 3, `min(samples, 4)`: 1, `max(samples)`: 6, `count(samples, # > 1)`: 2,
		`duration("1m30s")`: 90, `date("1970-01-01 00:01:00")`: 60, `date(event.time)`: 1.5, `date("1970-01-01T01:00:01+01:00")`: 1,
	} {
		if got, err := compile(t, source).Number(bare(reading)); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", source, got, err, want)
		}
	}
}

func TestFaultsArePlainAndHoldNoValues(t *testing.T) {
	for _, c := range []struct{ source, body, want string }{
		{`value != 3`, `{"unit": "bar", "temp": 1}`, `the data has no field "value" (it has temp, unit)`},
		{`value == nil`, `{}`, `the data has no field "value" (it has none)`},
		{`z`, `{"h":1,"g":1,"f":1,"e":1,"d":1,"c":1,"b":1,"a":1}`, `the data has no field "z" (it has a, b, c, d, e, f, …)`},
		{`pump.rmp > 1`, reading, `pump has no field "rmp" (it has id, rpm)`},
		{`pump[unit] > 1`, reading, `pump has no field named by unit (it has id, rpm)`},
		{`event.site == "a"`, ``, `event has no field "site" (it has id, source, specversion, subject, time, topic, …)`},
		{`value > 3`, `{"value": "4"}`, `value is a string, not a number`},
		{`value != 3`, `{"value": "3"}`, `value is a string, not a number`},
		{`3 == value`, `{"value": "3"}`, `value is a string, not a number`},
		{`value in [3]`, `{"value": "3"}`, `value is a string, not a number`},
		{`value != 3`, `{"value": null}`, `value is null, not a number`},
		{`value != note`, reading, `note is null, not a number`},
		{`value < unit`, reading, `unit is a string, not a number`},
		{`data["Flow Rate"] contains "1"`, reading, `data["Flow Rate"] is a number, not a string`},
		{`value`, reading, `value is a number, not a boolean`},
		{`value + 1`, reading, `the result of + is a number, not a boolean`},
		{`value.x`, reading, `value is a number, not an object`},
		{`tags == tags`, reading, `tags is a list, which cannot be compared`},
		{`tags[2] == "a"`, reading, `tags has no item 2`},
		{`any(tags, # > 1)`, reading, `# is a string, not a number`},
		{`sum(tags) > 1`, reading, `an item of tags is a string, not a number`},
		{`max(none) > 1`, reading, `none is empty, so it has no max`},
		{`float(unit) > 1`, reading, `unit is a string that spells no number`},
		{`1 / value > 1`, `0`, `the result of / is no finite number, as after a division by zero`},
		{`9 ** 9 ** 9 > 1`, `0`, `the result of ** is no finite number, as after a division by zero`},
		{`data + data == ""`, `"` + strings.Repeat("x", 513) + `"`, `+ makes a string of more than 1024 bytes`},
		{`value > 1`, `[1]`, `the data is a list, not an object`},
		{`value > 1`, `21.5 C`, `the data is not JSON`},
		{`(value ?? 0) > 1`, `{"value": NaN}`, `the data is not JSON`},
		{`value > 1`, ``, `the event has no data`},
		{`value > 1`, `{"specversion": "1.0"}`, `the event has no data`},
		{`value > 1`, numbers(20_001), `the data holds over 20000 values, the most that an expression reads`},
		{`event.id == "a"`, `{"specversion": "1.0", "id": "a", "data": 1e999}`, `the data holds a number beyond 1.8e308`},
		{`value > 1`, `1e999`, `the data holds a number beyond 1.8e308`},
		{`value > 1`, strings.Repeat("[", 65) + strings.Repeat("]", 65), `the data is nested more than 64 deep`},
		{`value > 1`, `1` + strings.Repeat(" ", 256<<10), `the data is over 256 KiB, the most that an expression reads`},
	} {
		if got, err := compile(t, c.source).Match(bare(c.body)); got || err == nil || err.Error() != c.want {
			t.Errorf("%s: got %v, %v; want %s", c.source, got, err, c.want)
		}
	}
}

func TestEachFormOfAnEventReadsAlike(t *testing.T) {
	const attributes = `"specversion": "1.0", "id": "e1", "source": "//a b", "type": "level", "subject": "tank",
		"time": "2030-01-02T15:04:05Z", "priority": 9, "supersede": true, "site": "north"`
	for name, e := range map[string]filter.Event{
		"binary": {Body: []byte(`21.5`), Header: []byte("NATS/1.0\r\nce-specversion: 1.0\r\nCe-Id: e1\r\nce-source: //a%20b\r\nce-type: level\r\n" +
			"ce-subject: tank\r\nce-time: 2030-01-02T15:04:05Z\r\nce-priority: 9\r\nce-supersede: true\r\nce-site: north\r\n\r\n")},
		"structured": {Body: []byte(`{` + attributes + `, "data": {"value": 21.5}}`)},
		"base64":     {Body: []byte(`{` + attributes + `, "data_base64": "MjEuNQ=="}`)},
	} {
		t.Run(name, func(t *testing.T) {
			e.Subject = "plant.a"
			holds(t, filter.NewInput(e), `value == 21.5`, `data.value == 21.5`, `event.id == "e1"`, `event.source == "//a b"`,
				`event.type == "level"`, `event.subject == "tank"`, `event.topic == "plant.a"`, `event.time == "2030-01-02T15:04:05Z"`,
				`event.priority > 8`, `event.priority == "9"`, `event.priority in [8, 9]`, `event.priority < value`, `event.supersede`,
				`event.site == "north"`, `"data" not in event`)
		})
	}
}

func TestMissingAttributesAreMadeUp(t *testing.T) {
	holds(t, bare("not JSON"), `event.source == "//field/plant.a"`, `event.id == "given"`, `event.type == "weir.message"`,
		`event.subject == "plant.a"`, `event.time == "1970-01-01T00:00:01.5Z"`)
}

func TestABinaryEventMayCarryAnEventAsData(t *testing.T) {
	e := filter.Event{Header: []byte("NATS/1.0\r\nce-specversion: 1.0\r\nce-id: outer\r\n\r\n"), Body: []byte(`{"specversion": "1.0", "id": "inner"}`)}
	holds(t, filter.NewInput(e), `event.id == "outer"`, `id == "inner"`)
}

func TestNumberOfAField(t *testing.T) {
	in := bare(`{"a.b": 1, "a": {"b": 2, "c": 3, "s": "x"}, "list": [4, 5], "Flow Rate": 6}`)
	for field, want := range map[string]float64{"a.b": 1, "a.c": 3, "list.1": 5, "Flow Rate": 6} {
		if got, err := in.Number(field); got != want || err != nil {
			t.Errorf("%s: got %v, %v; want %v", field, got, err, want)
		}
	}
	for field, want := range map[string]string{
		"value": `the data has no field "value" (it has Flow Rate, a, a.b, list)`, "a.x": `a has no field "x" (it has b, c, s)`,
		"a.s": "a.s is a string, not a number", "a.c.d": "a.c is a number, not an object", "list.2": "list has no item 2",
	} {
		if _, err := in.Number(field); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", field, err, want)
		}
	}
	if got, err := bare(" -2.5\n").Number("value"); got != -2.5 || err != nil {
		t.Errorf("a bare number gave %v, %v", got, err)
	}
}

func TestAnInputIsParsedOnce(t *testing.T) {
	p, in := compile(t, `value > 3.5 && event.type != ""`), bare(reading)
	cost := p.Cost(in)
	if allocations := testing.AllocsPerRun(10, func() { _, _ = p.Match(in) }); allocations != 0 || p.Cost(in) != cost {
		t.Errorf("later runs allocate %v times and cost %d, want 0 and %d", allocations, p.Cost(in), cost)
	}
}

func numbers(n int) string { return "[" + strings.Repeat("1,", n-1) + "1]" }

func TestLinearWorkIsAllowedAndQuadraticWorkIsStopped(t *testing.T) {
	in := bare(`{"limit": 5, "list": ` + numbers(10_000) + `, "text": "` + strings.Repeat("a", 100_000) + `"}`)
	holds(t, in, `all(list, # < limit)`, `sum(list) == 10000`, `2 not in list`, `text not contains "b"`, `upper(text) != text`)
	for _, source := range []string{`any(list, 2 in list)`, `any(list, sum(list) < 0)`, `any(list, upper(text) == "")`, `text matches "a{1,200}b"`} {
		p := compile(t, source)
		if _, err := p.Match(in); err == nil || !strings.Contains(err.Error(), "too much work") || p.Cost(in) > int64(15*time.Millisecond) {
			t.Errorf("%s: got %v at a cost of %d, want it stopped", source, err, p.Cost(in))
		}
	}
}

// BenchmarkCost includes the parse. Its estimate should be above its time.
func BenchmarkCost(b *testing.B) {
	const typical = `{"value":3.75,"unit":"bar","sensor":"pump-7/outlet","ts":1790000000123,"status":"ok","battery":0.93}`
	for _, c := range []struct{ name, source, body string }{
		{"typical", `value > 3.5 && unit == "bar"`, typical},
		{"attribute", `event.subject startsWith "plant."`, typical},
		{"fault", `absent > 1`, typical},
		{"pattern", `data matches "(a|aa){1,50}b"`, `"` + strings.Repeat("a", 1000) + `"`},
		{"loop", `all(data, # < 2)`, numbers(10_000)},
		{"quadratic", `any(data, 2 in data)`, numbers(10_000)},
		{"largest", `len(data) > 0`, numbers(20_000)},
		{"nested", `len(data) > 0`, "[" + strings.Repeat("[[1]],", 6000) + "1]"},
	} {
		b.Run(c.name, func(b *testing.B) {
			p, e := compile(b, c.source), filter.Event{Subject: "plant.a", Body: []byte(c.body)}
			b.ReportAllocs()
			for b.Loop() {
				_, _ = p.Match(filter.NewInput(e))
			}
			b.ReportMetric(float64(p.Cost(filter.NewInput(e))), "estimate-ns")
		})
	}
}

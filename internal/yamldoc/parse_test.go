package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

func parseToJSON(t *testing.T, text string) string {
	t.Helper()
	doc, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	data, err := json.Marshal(doc.json())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      `null`,
		"# only a comment\n":                    `null`,
		"%YAML 1.2\n---\na: 1\n...\n":           `{"a":1}`,
		"---\na: 1\n---\n":                      `{"a":1}`,
		"{\n\t\"a\": [1, true]\n}":              `{"a":[1,true]}`,
		"a: 007\nb: 1.10\nc: off\nd:":           `{"a":"007","b":1.10,"c":"off","d":null}`,
		"a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}": `{"a":{"p":1,"q":2},"b":{"p":1,"q":3}}`,
	} {
		if got := parseToJSON(t, text); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestEncodings(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8BOM, charmap.Windows1252,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		text, _ := e.NewEncoder().String("site: Köln\r\nn:\r\n  - 1\r\n")
		if got, want := parseToJSON(t, text), `{"n":[1],"site":"Köln"}`; got != want {
			t.Errorf("%v gave %s, want %s", e, got, want)
		}
	}
}

func TestFaults(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s x]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, c := range []struct{ text, want string }{
		{"a: 1\na: 2", "line 2: not valid YAML: mapping key \"a\" already defined"},
		{"a:\n\tb: 1", "indent with spaces"},
		{"a: 1\n---\nb: 2", "line 3: a second document"},
		{"a: 1\nb: *.alarm", `line 2: "*.alarm" is read as an alias`},
		{"a: &a [*a]", "no anchor comes before it"},
		{"a: !!binary aGk=", "is not supported"},
		{"a: 1\nb: \x01", "line 2: the file holds the control character U+0001"},
		{laughs, "more than 50000 values"},
		{strings.Repeat("[", 100_000), "nested more than"},
		{strings.Repeat("- ", 100_000), "nested more than"},
		{strings.Repeat("k", 129) + ": 1", "a key is longer than 128 bytes"},
		{strings.Repeat("- 1\n", maxTokens), "more than 30000 keys"},
		{strings.Repeat("#", maxBytes+1), "larger than 256 KiB"},
	} {
		if _, err := Parse(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q gave %v, want %q", c.text, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &x {p: [1, \"2\"], q: !!str 3}\nb:\n  - <<: *x\n    r: |\n      text\n")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Parse(strings.NewReader(text))
		if fault, ok := errors.AsType[*Error](err); err != nil && (!ok || fault.Line < 1) {
			t.Errorf("the error has no line: %v", err)
		}
	})
}

package sheet_test

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/sheet"
)

func TestParseNumber(t *testing.T) {
	for cell, want := range map[string]string{
		"0": "0", "-200": "-200", "+007.50": "7.50", ".5": "0.5", "5.": "5", "1.5E+03": "1.5E+03",
		"12345678901234567890.123456789": "12345678901234567890.123456789",
		"1,234,567.8":                    "1234567.8", "1\u00a0234": "1234", "1'234.5": "1234.5",
		"−1.5": "-1.5", "1.5-": "-1.5", "(1.5)": "-1.5", "１２．５": "12.5",
		"": "", "-": "", ".": "", "()": "", "1,5": "", "0,123": "", "1,23,4": "", "1.2.3": "", "1e": "", "12e456": "",
		"0x10": "", "1_000": "", "inf": "", "2024-01": "",
	} {
		if got, ok := sheet.ParseNumber(cell, sheet.Point); got != want || ok != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", cell, got, ok, want)
		}
	}
	if got, ok := sheet.ParseNumber("192.168.100.200", sheet.Comma); ok {
		t.Errorf("an address was read as %s", got)
	}
}

func TestEveryDigitIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		grouped := rapid.StringMatching(`-?[1-9][0-9]{0,2}(_[0-9]{3}){0,7}\.[0-9]{1,25}`).Draw(t, "number")
		style := rapid.SampledFrom([][2]string{{".", ""}, {".", ","}, {".", "'"}, {",", ""}, {",", "."}, {",", "\u202f"}}).Draw(t, "style")
		cell := strings.NewReplacer(".", style[0], "_", style[1]).Replace(grouped)
		got, _ := sheet.ParseNumber(cell, sheet.Mark(style[0][0]))
		if want := strings.ReplaceAll(grouped, "_", ""); got != want {
			t.Fatalf("%q: got %q, want %q", cell, got, want)
		}
	})
}

func FuzzParseNumber(f *testing.F) {
	f.Add("-1.234,5")
	f.Add("(０.5e-3)")
	f.Fuzz(func(t *testing.T, cell string) {
		for _, mark := range []sheet.Mark{sheet.Point, sheet.Comma} {
			if number, ok := sheet.ParseNumber(cell, mark); ok && !json.Valid([]byte(number)) {
				t.Fatalf("%q gave %q, which is not JSON", cell, number)
			}
		}
	})
}

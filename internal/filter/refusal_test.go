package filter_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
)

func TestARefusalShowsTheSpot(t *testing.T) {
	for source, want := range map[string]string{
		`größe = 3`:           "bad expression at column 7: unexpected \"=\"; compare with ==, !=, <= or >=\n  größe = 3\n        ^",
		"ok &&\n\tvalue > \n": "bad expression at 2:9: it ends too soon; add the missing value or closing bracket\n   value > \n          ^",
	} {
		if _, err := filter.Compile(source); err == nil || err.Error() != want {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestRefusalsAreQuickAndShort(t *testing.T) {
	nest := func(open, core, end string, n int) string {
		return strings.Repeat(open, n) + core + strings.Repeat(end, n)
	}
	for source, want := range map[string]string{
		" ":                                     "it is empty",
		`value > > 3`:                           `column 9: unexpected ">"`,
		`(value > 3`:                            "column 11: it ends too soon",
		`unit == "bar`:                          "add the closing quote",
		`Flow Rate > 3`:                         `column 6: unexpected "Rate"; put an operator before it, or write`,
		`a > 1 AND b`:                           "join conditions with && or ||",
		`id matches "\d"`:                       "double the backslash",
		`value > 3 && 5`:                        "column 14: 5 is a number, not a boolean",
		`"a" < 1`:                               "1 is a number, not a string",
		`tags == []`:                            "cannot be compared",
		`unit.lower()`:                          "no methods",
		`abs(1, 2)`:                             "takes one argument",
		`now() > 1`:                             "no clock",
		`len(1..1000000000) > 0`:                "a range may only follow in",
		`repeat("x", 1000000000) == ""`:         "there is no function repeat; use one of abs, all,",
		`reduce(a, #acc + #acc, "x")`:           "there is no function reduce",
		`let a = "x" + "x"; a + a`:              "let and ; are not supported",
		`any(a, any(a, any(a, # > 1)))`:         "column 8: any is inside another loop",
		`a matches b`:                           "not a constant",
		`a matches "("`:                         "missing closing )",
		`a matches "((a{10}){10}){10}"`:         "more than 500 steps",
		"a matches `(?i)[B-\\x{1E942}]`":        "ignores case in a wide Unicode class",
		`a matches "` + nest("a", `"`, "", 257): "longer than 256 bytes",
		nest("a matches `[\\pL\\pN]` || ", "a", "", 100): "more than 500 steps",
		nest("a+", "1", "", 2048):                        "longer than 4096 bytes",
		nest("a+", "1", "", 2000):                        "more than 500 terms",
		nest("!", "a", "", 4000):                         "nested more than 32 deep",
		nest("[", "1", "]", 2000):                        "nested more than 32 deep",
		nest("(", "a", " ?: b)", 28):                     "more than 500 terms",
		nest("(a < ", "a", " < a ? 1 : 2)", 9):           "more than 500 terms",
	} {
		start := time.Now()
		_, err := filter.Compile(source)
		if !errors.Is(err, filter.ErrInvalid) || !strings.Contains(err.Error(), want) || len(err.Error()) > 500 || time.Since(start) > time.Second {
			t.Errorf("%.60s: got %v after %v, want %s", source, err, time.Since(start), want)
		}
	}
}

func TestAResultOfTheWrongKindIsRefusedWhereItIsKnown(t *testing.T) {
	for source, want := range map[string][2]bool{`value`: {true, true}, `value > 1`: {true, false}, `value * 2`: {false, true}, `"a"`: {}} {
		_, asCondition := filter.CompileCondition(source)
		_, asNumber := filter.CompileNumber(source)
		if got := [2]bool{asCondition == nil, asNumber == nil}; got != want {
			t.Errorf("%s is taken as a condition and a number: %v, want %v", source, got, want)
		}
	}
}

func FuzzMatch(f *testing.F) {
	f.Add(`value > 3.5 && unit == "bar"`, "", reading)
	f.Add(`any(parts, .n in 1..3) ? max(samples) % 2 : pump?.x ?? date(date)`, "", reading)
	f.Add(`event.x + string(data[0]) matches "^a+"`, "NATS/1.0\r\nce-x: %41\r\n\r\n", `{"specversion":"1.0","data_base64":"WzFd"}`)
	f.Fuzz(func(t *testing.T, source, header, body string) {
		p, err := filter.Compile(source)
		if err != nil {
			if !errors.Is(err, filter.ErrInvalid) || !strings.HasSuffix(err.Error(), "^") {
				t.Fatalf("the refusal shows no spot: %v", err)
			}
			return
		}
		in := filter.NewInput(filter.Event{Header: []byte(header), Body: []byte(body)})
		cost := p.Cost(in)
		if matched, err := p.Match(in); err != nil && (matched || len(err.Error()) > 2000) {
			t.Errorf("got %v, %v", matched, err)
		}
		if x, _ := p.Number(in); math.IsNaN(x) || math.IsInf(x, 0) || cost <= 0 || p.Cost(in) != cost {
			t.Errorf("got %v at a cost of %d, then %d", x, cost, p.Cost(in))
		}
		_, _ = in.Number(source)
	})
}

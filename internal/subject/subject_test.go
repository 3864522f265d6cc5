package subject

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

func joined(tokens ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(tokens), 1, 4), func(s []string) string { return strings.Join(s, ".") })
}

var (
	literals = joined("a", "b", "a*")
	patterns = joined("a", "*", ">", "b", "a*").Filter(func(s string) bool { return CheckPattern(s) == nil })
)

func says(err error, want string) bool {
	if err == nil {
		return want == ""
	}
	return want != "" && strings.Contains(err.Error(), want)
}

func TestChecksNameTheFault(t *testing.T) {
	for fault, subjects := range map[string][]string{
		"":                  {"a", "plant.tank-1.level", "$WEIR.EVENT", "größe", "a*.>b", strings.Repeat("x", MaxBytes)},
		"is empty":          {""},
		"shorten it":        {strings.Repeat("x", MaxBytes+1)},
		"control character": {"a b", "a\tb", "a\r\nPING", "a\x00", "a\x7f"},
		"empty token":       {".", ".a", "a.", "a..b"},
		"> before its end":  {">.a", "a.>.b"},
	} {
		for _, s := range subjects {
			if pattern, literal := CheckPattern(s), CheckLiteral(s); !says(pattern, fault) || !says(literal, fault) {
				t.Errorf("%.40q: got %v and %v, want %q from both", s, pattern, literal, fault)
			}
		}
	}
	for _, s := range []string{"*", ">", "a.*.b", "a.>"} {
		if pattern, literal := CheckPattern(s), CheckLiteral(s); pattern != nil || !says(literal, "wildcard") {
			t.Errorf("%q: got %v and %v, want it good as a pattern only", s, pattern, literal)
		}
	}
}

func TestCheckQueue(t *testing.T) {
	for name, want := range map[string]bool{
		"workers": true, "a..*": true, strings.Repeat("q", MaxBytes): true,
		"": false, "a b": false, "a\n": false, strings.Repeat("q", MaxBytes+1): false,
	} {
		if err := CheckQueue(name); (err == nil) != want {
			t.Errorf("%.40q: got %v, want good=%v", name, err, want)
		}
	}
}

func TestMatchesAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := patterns.Draw(t, "pattern")
		tokens := strings.Split(pattern, ".")
		for i, token := range tokens {
			if tokens[i] = map[string]string{"*": `[^.]+`, ">": `.+`}[token]; tokens[i] == "" {
				tokens[i] = regexp.QuoteMeta(token)
			}
		}
		oracle := regexp.MustCompile("^" + strings.Join(tokens, `\.`) + "$")
		for _, literal := range rapid.SliceOfN(literals, 20, 20).Draw(t, "literals") {
			if got, want := Matches(pattern, literal), oracle.MatchString(literal); got != want {
				t.Fatalf("Matches(%q, %q) = %v, want %v", pattern, literal, got, want)
			}
		}
	})
}

func TestMoreSpecificPatternsSortFirst(t *testing.T) {
	order := []string{"a.b.c", "a.b.*", "a.*.c", "*.b.c", "a.b.>", "a.*.*", "*.*.c", "a.*.>", "a.>", "*.*.*", "*.>", ">"}
	for i, a := range order {
		for j, b := range order {
			if got := CompareSpecificity(a, b); got < 0 != (i < j) || got > 0 != (i > j) {
				t.Errorf("CompareSpecificity(%q, %q) = %d, want the sign of %d", a, b, got, i-j)
			}
		}
	}
}

func TestTrieAgreesWithMatches(t *testing.T) {
	type entry struct {
		pattern string
		id      int
	}
	entries := rapid.Custom(func(t *rapid.T) entry {
		return entry{pattern: patterns.Draw(t, "pattern"), id: rapid.IntRange(0, 2).Draw(t, "id")}
	})
	rapid.Check(t, func(t *rapid.T) {
		var trie Trie[entry]
		var held []entry
		remove := func(e entry) {
			trie.Remove(e.pattern, e)
			if i := slices.Index(held, e); i >= 0 {
				held = slices.Delete(held, i, i+1)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for _, e := range rapid.SliceOfN(entries, 1, 3).Draw(t, "entries") {
					trie.Add(e.pattern, e)
					held = append(held, e)
				}
			},
			"remove any": func(t *rapid.T) { remove(entries.Draw(t, "entry")) },
			"remove held": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip("the trie is empty")
				}
				remove(rapid.SampledFrom(held).Draw(t, "entry"))
			},
			"": func(t *rapid.T) {
				literal, surplus := literals.Draw(t, "literal"), map[entry]int{}
				for _, e := range trie.Match(literal, nil) {
					surplus[e]++
				}
				for _, e := range held {
					if Matches(e.pattern, literal) {
						surplus[e]--
					}
				}
				for e, n := range surplus {
					if n != 0 {
						t.Fatalf("%q finds %v %+d times too often", literal, e, n)
					}
				}
			},
		})
		for len(held) > 0 {
			remove(held[0])
		}
		if len(trie.children) > 0 {
			t.Fatalf("the emptied trie keeps %d branches", len(trie.children))
		}
	})
}

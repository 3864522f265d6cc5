package access

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/subject"
)

func TestRightsOnPatternsAgreeWithRightsOnSubjects(t *testing.T) {
	literals := []string{"a", "b", "c"}
	for i := 0; strings.Count(literals[i], ".") < 3; i++ {
		literals = append(literals, literals[i]+".a", literals[i]+".b", literals[i]+".c")
	}
	patterns := rapid.StringMatching(`([ab*]\.){0,2}[ab*>]`)
	rapid.Check(t, func(t *rapid.T) {
		s := Subjects{rapid.SliceOfN(patterns, 0, 1).Draw(t, "allow"), rapid.SliceOfN(patterns, 0, 2).Draw(t, "deny")}
		pattern := patterns.Draw(t, "pattern")
		matched := slices.DeleteFunc(slices.Clone(literals), func(l string) bool { return !subject.Matches(pattern, l) })
		has := slices.DeleteFunc(slices.Clone(matched), func(l string) bool { return !s.Has(l) })
		if s.HasAll(pattern) != (len(has) == len(matched)) || len(has) > 0 && !s.HasSome(pattern) || s.HasAll(pattern) && !s.Admits(pattern) {
			t.Fatalf("it has %d of %d; all: %v, some: %v, admitted: %v", len(has), len(matched), s.HasAll(pattern), s.HasSome(pattern), s.Admits(pattern))
		}
	})
}

func FuzzOnlyWhatWasStampedIsBelieved(f *testing.F) {
	s := NewStamper([]byte("key"))
	ann, bob := s.Alias("ann"), s.Alias("bob")
	stamp, ticket := s.Stamp(ann, "_INBOX.a.b"), s.Ticket(ann, "_INBOX.weir.2.n.a", 2)
	for _, seed := range []string{
		stamp, ticket, "", stamp + "c", strings.Replace(stamp, ann, bob, 1), NewStamper([]byte("other")).Stamp(ann, "_INBOX.a.b"),
		strings.Replace(ticket, ".a.2", ".a.9", 1), s.Ticket(bob, "_INBOX.weir.2.n.a", 2), "_INBOX.user...",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if alias, inbox, ok := s.Unstamp(text); ok != (text == stamp) || ok && (alias != ann || inbox != "_INBOX.a.b") {
			t.Errorf("%q is unstamped as %q, %q, %v", text, alias, inbox, ok)
		}
		if address, most, ok := s.Redeem(ann, text); ok != (text == ticket) || ok && (address != "_INBOX.weir.2.n.a" || most != 2) {
			t.Errorf("%q is redeemed as %q, %d, %v", text, address, most, ok)
		}
	})
}

func TestRateAdmitsABurstAndThenItsBound(t *testing.T) {
	for want, r := range map[int]Rate{
		110: {EventsPerSecond: 10}, 220: {BytesPerSecond: 2000}, 55: {EventsPerSecond: 10, BytesPerSecond: 500}, 10_000: {},
	} {
		got := 0
		for now := time.Duration(0); now < 10*time.Second; now += time.Millisecond {
			if r.Admit(now, 100) {
				got++
			}
		}
		if got != want {
			t.Errorf("%+v admitted %d in 10 s, want %d", r, got, want)
		}
	}
}

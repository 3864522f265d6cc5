package link

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnEditHoldsOnlyWhatChanged(t *testing.T) {
	for _, c := range []struct{ base, next, want string }{
		{base: "same", next: "same"},
		{next: "new", want: "\x00\x00\x03new"},
		{base: "old", want: "\x00\x00\x00"},
		{base: "tank.1.level", next: "tank.22.level", want: "\x00\x05\x0222" + "\x06\x06\x00"},
		{base: "id: 19\r\nk: v\r\nt: 5\r\n", next: "id: 20\r\nk: v\r\nt: 6\r\n", want: "\x00\x04\x0420\r\n" + "\x08\x09\x036\r\n"},
		{base: "a: 1\r\nb: 2\r\n", next: "b: 2\r\na: 1\r\n", want: "\x06\x06\x00" + "\x00\x06\x00"},
	} {
		if got := appendEdit(nil, c.base, c.next); string(got) != c.want {
			t.Errorf("%q to %q: got %q, want %q", c.base, c.next, got, c.want)
		}
	}
}

func TestEditsRoundTrip(t *testing.T) {
	parts := rapid.SampledFrom([]string{"a", "b", "\n", "\r\n", "ce-id: 1", "b: 2\r\n", "\xff", strings.Repeat("long ", 10)})
	texts := rapid.Map(rapid.SliceOfN(parts, 0, 40), func(s []string) string { return strings.Join(s, "") })
	rapid.Check(t, func(t *rapid.T) {
		base, next := texts.Draw(t, "base"), texts.Draw(t, "next")
		if got, err := applyEdit(base, appendEdit(nil, base, next)); got != next || err != nil {
			t.Fatalf("got %q, %v; want %q", got, err, next)
		}
	})
}

func TestAnEditThatDoesNotFitIsRefused(t *testing.T) {
	for name, edit := range map[string][]byte{
		"half a step":         {1, 1},
		"half a number":       {0x80},
		"starts past the end": {5, 0, 0},
		"copies too much":     {2, 3, 0},
		"inserts too little":  {0, 0, 2, 'x'},
		"a number too large":  append(bytes.Repeat([]byte{0xff}, 9), 1, 1, 0),
		"a result too long":   bytes.Repeat([]byte{0, 4, 0}, maxRemembered/4+1),
	} {
		if got, err := applyEdit("base", edit); !errors.Is(err, errBadEdit) {
			t.Errorf("%s: got %.20q, %v; want errBadEdit", name, got, err)
		}
	}
}

func FuzzApplyEdit(f *testing.F) {
	f.Add([]byte("tank.1.level"), []byte("\x00\x05\x0222\x06\x06\x00"))
	f.Add([]byte("a: 1\r\nb: 2\r\n"), []byte("a: 10\r\nc: 2\r\n\r\n"))
	f.Fuzz(func(t *testing.T, base, other []byte) {
		base = base[:min(len(base), maxRemembered)]
		before := bytes.Clone(base)
		if got, _ := applyEdit(base, other); len(got) > maxRemembered || !bytes.Equal(base, before) {
			t.Fatalf("got %d bytes, and the base is now %q", len(got), base)
		}
		next := other[:min(len(other), maxRemembered)]
		if got, err := applyEdit(base, appendEdit(nil, base, next)); err != nil || !bytes.Equal(got, next) {
			t.Fatalf("got %q, %v; want %q", got, err, next)
		}
	})
}

package child

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLines(t *testing.T) {
	longest := strings.Repeat("x", MaxAnswerBytes)
	for _, c := range []struct {
		chunks []string
		json   bool
		want   string
		fault  error
	}{
		{chunks: []string{"ok\n"}, want: "ok"},
		{chunks: []string{"\n"}, json: true},
		{chunks: []string{"a\t\xc3", "\xa9\r", "\n"}, want: "a\té"},
		{chunks: []string{longest, "\r", "\n"}, want: longest},
		{chunks: []string{longest, "x"}, fault: errTooLong},
		{chunks: []string{"log\nok\n"}, fault: errTwoLines},
		{chunks: []string{"\x1b[0m"}, fault: errNotText},
		{chunks: []string{"10%\r20%\n"}, fault: errNotText},
		{chunks: []string{"\xff\n"}, fault: errNotText},
		{chunks: []string{"ok\n"}, json: true, fault: errNotJSON},
	} {
		var answer []byte
		var err error
		f := framer{json: c.json}
		for _, chunk := range c.chunks {
			answer, err = f.feed([]byte(chunk))
		}
		if !errors.Is(err, c.fault) || string(answer) != c.want || (answer == nil) != (c.fault != nil) {
			t.Errorf("%.20q: got %.20q and %v, want %.20q and %v", c.chunks, answer, err, c.want, c.fault)
		}
	}
}

func FuzzFramer(f *testing.F) {
	f.Add([]byte("{\"a\":\"é\"}\r\n"), uint8(7), true)
	f.Add([]byte("one\ntwo\n"), uint8(4), false)
	f.Fuzz(func(t *testing.T, output []byte, cut uint8, wantJSON bool) {
		whole, _ := (&framer{json: wantJSON}).feed(output)
		at, lines := min(int(cut), len(output)), framer{json: wantJSON}
		answer, err := lines.feed(output[:at])
		if answer == nil && err == nil {
			answer, _ = lines.feed(output[at:])
		}
		switch {
		case whole != nil && (answer == nil || !bytes.Equal(whole, answer)):
			t.Fatalf("in one piece it is %q, and in two %q", whole, answer)
		case !bytes.HasPrefix(output, answer), !utf8.Valid(answer), bytes.ContainsAny(answer, "\x00\r\n"), wantJSON && len(answer) > 0 && !json.Valid(answer):
			t.Fatalf("%q passes for an answer", answer)
		}
	})
}

package feed

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/weir-mesh/weir/internal/api"
)

func TestLinesSkipOnlyWhatIsTooLong(t *testing.T) {
	long := strings.Repeat("x", 3*api.MaxEventBytes)
	var got []string
	for item, err := range Lines("s", "id", strings.NewReader("1\r\n\n"+long+"\nlast")) {
		if isSkippable(err) {
			got = append(got, strings.Split(err.Error(), ":")[0])
		} else {
			got = append(got, fmt.Sprintf("%s %q %s %v", item.ID, item.Data, item.ContentType, err))
		}
	}
	want := []string{`id "1" application/json <nil>`, `id-2 ""  <nil>`, "line 3", `id-4 "last" text/plain <nil>`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLinesSendNoLineThatAnErrorCutShort(t *testing.T) {
	broken := errors.New("broken")
	for item, err := range Lines("s", "", io.MultiReader(strings.NewReader("12"), iotest.ErrReader(broken))) {
		if !errors.Is(err, broken) {
			t.Errorf("got %q, %v; want only the error", item.Data, err)
		}
	}
}

func FuzzLinesLoseNothing(f *testing.F) {
	f.Add("a\r\n\n\xff")
	f.Fuzz(func(t *testing.T, input string) {
		var got, want []string
		for line := range strings.Lines(input) {
			want = append(want, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		}
		for item, err := range Lines("s", "", strings.NewReader(input)) {
			if err != nil {
				t.Skip("a line is too long")
			}
			got = append(got, string(item.Data))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

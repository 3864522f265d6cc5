package sensorlog

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// watcher reads a log in the background, inside a synctest bubble.
type watcher struct {
	t       *testing.T
	results chan string
}

func watch(t *testing.T, open func(context.Context) (*Reader, error)) watcher {
	w := watcher{t, make(chan string, 100)}
	go func() {
		r, err := open(t.Context())
		if err == nil {
			defer r.Close()
		}
		for err == nil {
			var row Row
			if row, err = r.Next(); err == nil {
				w.results <- show(row)
			}
		}
		w.results <- err.Error()
	}()
	return w
}

// expect checks all that arrives within some virtual time.
func (w watcher) expect(within time.Duration, want string) {
	w.t.Helper()
	time.Sleep(within)
	synctest.Wait()
	var got []string
	for len(w.results) > 0 {
		got = append(got, <-w.results)
	}
	if got := strings.Join(got, " "); got != want {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

func follow(t *testing.T, path string) watcher {
	return watch(t, func(ctx context.Context) (*Reader, error) { return Open(ctx, path, Options{Follow: true}) })
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	f, err := os.OpenFile(path, os.O_APPEND|os.O_WRONLY|os.O_CREATE, 0o600)
	must(t, err)
	_, err = f.WriteString(text)
	must(t, errors.Join(err, f.Close()))
}

func TestFollowWaitsForWholeRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := writeFile(t, "")
		w := follow(t, path)
		for _, step := range [][2]string{
			{"Title\n", ""}, {"x,y\n", ""}, {"1,2", ""}, {"5\r", `{"x":1,"y":25}`},
			{"\n2,\"a\n", ""}, {"b\"\n3,\xc2", `{"x":2,"y":"a\nb"}`}, {"\xb0\n", `{"x":3,"y":"°"}`},
		} {
			appendTo(t, path, step[0])
			w.expect(time.Second, step[1])
		}
	})
}

func TestFollowSurvivesTruncationAndRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := writeFile(t, "date,x\n31/01/2024,1\n31/01/2024,half")
		w := follow(t, path)
		w.expect(time.Second, `2024-01-31T00:00:00Z {"x":1}`)

		// Cut and grown past its old size between two polls.
		must(t, os.WriteFile(path, []byte("date,x\n01/02/2024,2.00000000000000000000\n"), 0o600))
		w.expect(time.Second, `2024-02-01T00:00:00Z {"x":2.00000000000000000000}`)

		must(t, os.Truncate(path, 0))
		w.expect(time.Second, "")
		appendTo(t, path, "02/02/2024,3\n")
		w.expect(time.Second, `2024-02-02T00:00:00Z {"x":3}`)

		must(t, os.Rename(path, path+".1"))
		w.expect(time.Second, "")
		appendTo(t, path+".1", "03/02/2024,4\n")
		appendTo(t, path, "time;y\n2024-02-04;5,5\n")
		w.expect(time.Second, `2024-02-03T00:00:00Z {"x":4} 2024-02-04T00:00:00Z {"y":5.5}`)
	})
}

func TestCancellingEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		rows, err := drain(Open(ctx, writeFile(t, "x,y\n1,2\n3,4"), Options{Follow: true}))
		if len(rows) != 1 || !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrInput) {
			t.Errorf("got %s, %v; want one row and the context's error", show(rows...), err)
		}
	})
}

func livePipe(t *testing.T) (send func(string), w watcher) {
	in, out := io.Pipe()
	w = watch(t, func(ctx context.Context) (*Reader, error) {
		return newReader(ctx, newPipe(ctx, func() (io.ReadCloser, error) { return in, nil }), settings{})
	})
	return func(text string) {
		_, err := io.WriteString(out, text)
		must(t, err)
	}, w
}

func TestLivePipeIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send, w := livePipe(t)
		send("ts,x\n")
		w.expect(time.Minute, "")
		send("1706713440,1.234\n")
		w.expect(time.Second, `2024-01-31T15:04:00Z {"x":1.234}`)
		send("1706713441,2.345\n")
		w.expect(0, `2024-01-31T15:04:01Z {"x":2.345}`)
	})
}

func TestLivePipeWithAmbiguousDatesIsRefusedSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send, w := livePipe(t)
		send("date,x\n01/02/2024,1\n")
		w.expect(5*time.Second,
			`line 2: the date "01/02/2024" is ambiguous: none of the rows read shows which number is the day; pass --date-order dmy or --date-order mdy`)
	})
}

func TestStandardInput(t *testing.T) {
	const text = "x,y\n1,2\n"
	file, err := os.Open(writeFile(t, text))
	must(t, err)
	pipe, out, err := os.Pipe()
	must(t, err)
	_, err = out.WriteString(text)
	must(t, errors.Join(err, out.Close()))
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	for _, os.Stdin = range []*os.File{file, pipe} {
		rows, err := drain(Open(t.Context(), "-", Options{}))
		if got := show(rows...); err != nil || got != `{"x":1,"y":2}` {
			t.Errorf("%s: got %s, %v", os.Stdin.Name(), got, err)
		}
		must(t, os.Stdin.Close())
	}
}

package sensorlog

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

func writeFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "log.csv")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// opener opens text in one of the ways that a log can arrive.
type opener func(t testing.TB, text string, o Options) (*Reader, error)

func asFile(t testing.TB, text string, o Options) (*Reader, error) {
	return Open(t.Context(), writeFile(t, text), o)
}

func asPipe(t testing.TB, text string, o Options) (*Reader, error) {
	s, err := o.check()
	if err != nil {
		return nil, err
	}
	return newReader(t.Context(), newPipe(t.Context(), func() (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(text)), nil
	}), s)
}

var openers = map[string]opener{"file": asFile, "pipe": asPipe}

// drain returns the good rows, and all errors joined.
func drain(r *Reader, err error) ([]Row, error) {
	if err != nil {
		return nil, err
	}
	var rows []Row
	var errs []error
	for {
		row, err := r.Next()
		if err == nil {
			rows = append(rows, row)
			continue
		}
		if !errors.Is(err, io.EOF) {
			errs = append(errs, err)
		}
		if !errors.As(err, new(*RowError)) {
			return rows, errors.Join(append(errs, r.Close())...)
		}
	}
}

// show gives each row's time, if it has one, and its data.
func show(rows ...Row) string {
	var parts []string
	for _, row := range rows {
		if !row.Time.IsZero() {
			parts = append(parts, row.Time.Format(time.RFC3339Nano))
		}
		parts = append(parts, string(row.JSON()))
	}
	return strings.Join(parts, " ")
}

package querydb

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/stream/engine"
)

func written(t *testing.T, batches ...[]engine.Record) (dir string) {
	t.Helper()
	dir = t.TempDir()
	db, _, _, err := Open(dir)
	for _, records := range batches {
		if err == nil {
			err = db.Write(records)
		}
	}
	if err != nil || db.Close() != nil {
		t.Fatal(err)
	}
	return dir
}

func reopened(dir string) string {
	db, records, damaged, err := Open(dir)
	if err != nil {
		return err.Error()
	}
	defer db.Close()
	return fmt.Sprintf("%s %v", records, damaged)
}

func record(key, value string) engine.Record { return engine.Record{Key: key, Value: []byte(value)} }

func TestTheLastWordOnEachKeyCounts(t *testing.T) {
	dir := written(t, []engine.Record{record("b", "1"), record("a", "2"), record("c", "3")}, []engine.Record{{Key: "b"}, record("a", "4"), record("b", "5"), {Key: "c"}, record("a", "6")})
	if got := reopened(dir); got != "[{a 6} {b 5}] []" {
		t.Errorf("got %s", got)
	}
}

func TestANodeWithNoQueriesHasNoFile(t *testing.T) {
	if entries, err := os.ReadDir(written(t)); err != nil || len(entries) > 0 {
		t.Errorf("got %v and %v", entries, err)
	}
}

func TestDamageCostsOneRecordOrIsExplained(t *testing.T) {
	for want, damage := range map[string]func([]byte) []byte{
		"[{a sound}] [b]":  func(file []byte) []byte { return bytes.ReplaceAll(file, []byte("doomed"), []byte("dooned")) },
		"a later release":  func(file []byte) []byte { return bytes.ReplaceAll(file, bucket, []byte("format-2")) },
		"submit its queri": func(file []byte) []byte { return file[:2*os.Getpagesize()+100] },
	} {
		dir := written(t, []engine.Record{record("a", "sound"), record("b", "doomed")})
		path := filepath.Join(dir, FileName)
		file, err := os.ReadFile(path)
		if err != nil || os.WriteFile(path, damage(file), 0o600) != nil {
			t.Fatal(err)
		}
		if got := reopened(dir); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q in it", got, want)
		}
	}
}

func TestWritingGoesOnAfterTheFileIsLetGo(t *testing.T) {
	dir := written(t, []engine.Record{record("a", "1"), record("big", strings.Repeat("x", reopenAfter))}, []engine.Record{{Key: "big"}, record("b", "2")})
	if got := reopened(dir); got != "[{a 1} {b 2}] []" {
		t.Errorf("got %.80s", got)
	}
}

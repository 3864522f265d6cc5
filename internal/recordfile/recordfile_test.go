package recordfile

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const fileName = "queries.db"

func open(dir string) (*DB[Plain], []Plain, []string, error) {
	return Open[Plain](filepath.Join(dir, fileName), "submit its queries again")
}

func written(t *testing.T, batches ...[]Plain) (dir string) {
	t.Helper()
	dir = t.TempDir()
	db, _, _, err := open(dir)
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
	db, records, damaged, err := open(dir)
	if err != nil {
		return err.Error()
	}
	defer db.Close()
	return fmt.Sprintf("%s %v", records, damaged)
}

func pair(key, value string) Plain { return Plain{Key: key, Value: []byte(value)} }

func TestTheLastWordOnEachKeyCounts(t *testing.T) {
	dir := written(t, []Plain{pair("b", "1"), pair("a", "2"), pair("c", "3")}, []Plain{{Key: "b"}, pair("a", "4"), pair("b", "5"), {Key: "c"}, pair("a", "6")})
	if got := reopened(dir); got != "[{a 6} {b 5}] []" {
		t.Errorf("got %s", got)
	}
}

func TestWithNoRecordThereIsNoFile(t *testing.T) {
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
		dir := written(t, []Plain{pair("a", "sound"), pair("b", "doomed")})
		path := filepath.Join(dir, fileName)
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
	dir := written(t, []Plain{pair("a", "1"), pair("big", strings.Repeat("x", reopenAfter))}, []Plain{{Key: "big"}, pair("b", "2")})
	if got := reopened(dir); got != "[{a 1} {b 2}] []" {
		t.Errorf("got %.80s", got)
	}
}

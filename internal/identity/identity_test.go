package identity

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func open(t *testing.T, dir, name string) *Identity {
	t.Helper()
	i, err := Open(dir, name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { i.Close() })
	return i
}

func TestRestartKeepsIdentityAndRaisesGeneration(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "store")
	before := uint64(time.Now().UnixMilli())
	first := open(t, dir, "")
	first.Close()
	second := open(t, dir, "")
	if second.Name != first.Name || second.ID != first.ID || first.Generation < before || second.Generation <= first.Generation {
		t.Errorf("first %+v, then %+v", first, second)
	}
	for _, path := range []string{dir, filepath.Join(dir, RecordFile)} {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", path, info, err)
		}
	}
}

// The sample's generation is in the year 2100, as after a clock that went back.
func TestMigratesFormat1(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	for _, generation := range []uint64{4102444800001, 4102444800002} {
		i := open(t, dir, "tank-farm")
		if i.ID != "6f1c0a9e3b7d4c25a8e09b1f5d2c7a43" || i.Generation != generation {
			t.Errorf("got %+v, want the stored id and generation %d", i, generation)
		}
		i.Close()
		if r, err := readRecord(filepath.Join(dir, RecordFile)); err != nil || r.Format != 2 {
			t.Errorf("the store holds %+v, %v; want format 2", r, err)
		}
	}
}

func TestStartsWithoutWritingOnlyIfThatIsSafe(t *testing.T) {
	for members, starts := range map[string]bool{
		`"format":2,"generation":1`:             true,
		`"format":1,"generation":1`:             false,
		`"format":2,"generation":4102444800000`: false,
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, RecordFile)
		content := `{"name":"a","id":"6f1c0a9e3b7d4c25a8e09b1f5d2c7a43",` + members + `}`
		// A directory in the place of the temporary file fails the write.
		if err := errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Mkdir(path+".new", 0o700)); err != nil {
			t.Fatal(err)
		}
		i, err := Open(dir, "a")
		if starts && (err != nil || i.Generation <= 2) || !starts && !errors.Is(err, ErrUnwritable) {
			t.Errorf("%s: got %+v, %v; want a start: %v", members, i, err, starts)
		}
		if err == nil {
			i.Close()
		}
	}
}

func TestWithoutAStoreEachRunIsNew(t *testing.T) {
	if a, b := open(t, "", "a"), open(t, "", "a"); a.Name != "a" || a.ID == b.ID || a.Generation == 0 {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestStoreIsLocked(t *testing.T) {
	dir := t.TempDir()
	open(t, dir, "a")
	if _, err := Open(dir, "a"); !errors.Is(err, ErrInUse) {
		t.Errorf("a second Open gave %v", err)
	}
}

func TestRefusalLeavesTheStoreAlone(t *testing.T) {
	const id = `"id":"6f1c0a9e3b7d4c25a8e09b1f5d2c7a43"`
	for _, c := range []struct{ content, want string }{
		{`{"format":1,"name":"b",` + id + `,"generation":1}`, `names it "b", not "a"`},
		{`{"format":3,"name":{"new":"shape"}}`, "has format 3"},
		{``, "is damaged"},
		{`{"format":1,"na`, "is damaged"},
		{`{}`, "it has no format"},
		{`{"format":1,"name":"a","generation":1}`, `its id is ""`},
		{`{"format":1,"name":"a",` + id + `,"generation":18446744073709551615}`, "its generation"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, RecordFile)
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		for range 2 { // the second shows that the lock was released
			_, err := Open(dir, "a")
			if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, ErrOtherNode) != strings.HasPrefix(c.want, "names") {
				t.Errorf("%s: got %v, want %q", c.content, err, c.want)
			}
		}
		if after, _ := os.ReadFile(path); string(after) != c.content {
			t.Errorf("%s became %s", c.content, after)
		}
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"", "-a", "a.b", "a b", "a\n", "é", strings.Repeat("a", 64)} {
		if CheckName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
	for host, want := range map[string]string{
		"gw7.plant.example": "gw7-", "Anna's Mac": "Anna-s-Mac-", "": "node-", "计算机": "node-",
		strings.Repeat("a", 99): strings.Repeat("a", 56) + "-",
	} {
		if got := nameFor(host); !strings.HasPrefix(got, want) || len(got) != len(want)+6 || CheckName(got) != nil {
			t.Errorf("nameFor(%q) = %q, want %q and six digits", host, got, want)
		}
	}
}

func FuzzParseRecord(f *testing.F) {
	sample, _ := os.ReadFile("testdata/format-1/identity.json")
	f.Add(sample)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRecord("store", data)
		if err == nil && (CheckName(r.Name) != nil || r.next(time.Time{}).Generation <= r.Generation) {
			t.Errorf("accepted %+v", r)
		}
	})
}

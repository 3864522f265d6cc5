package jet_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/jet"
)

func newDisk(t *testing.T, dir string) *jet.Disk {
	d := jet.New(dir)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, d *jet.Disk) store.Contents {
	t.Helper()
	must(t, d.Close())
	c, err := d.Load()
	must(t, err)
	return c
}

func eachFile(t *testing.T, dir string, visit func(rel string, info fs.FileInfo)) {
	t.Helper()
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) { // JetStream removes a purged directory in the background
			return nil
		}
		if err == nil && path != dir {
			visit(path[len(dir)+1:], info)
		}
		return err
	}))
}

func TestDiskKeepsWhatItIsGiven(t *testing.T) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	load(t, d)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Fatalf("an unused disk has made %v", entries)
	}
	large := bytes.Repeat([]byte("checkpoint"), 250_000)
	records := [][]byte{[]byte("trimmed"), large, large, []byte("last")}
	var positions []uint64
	for _, r := range records {
		position, err := d.Append(r)
		must(t, err)
		positions = append(positions, position)
	}
	must(t, errors.Join(d.Trim(positions[0]), d.Mark([]byte("a long mark")), d.Mark([]byte("mark")),
		d.WriteCheckpoint(0, []byte("old")), d.WriteCheckpoint(0, large), d.WriteCheckpoint(1, []byte("b")),
		d.WritePage(1, []byte("one")), d.WritePage(26, []byte("old")), d.WritePage(26, large), d.RemovePage(1), d.RemovePage(99)))

	c := load(t, d)
	if !slices.EqualFunc(c.Log, records[1:], bytes.Equal) || c.Position != positions[3] || string(c.Mark) != "mark" ||
		!bytes.Equal(c.Checkpoints[0], large) || string(c.Checkpoints[1]) != "b" || !slices.Equal(c.Pages, []uint64{26}) || len(c.Complaints) > 0 {
		t.Fatalf("got %d records to position %d, the mark %q, pages %v, complaints %q and checkpoints %.20q", len(c.Log), c.Position, c.Mark, c.Pages, c.Complaints, c.Checkpoints)
	}
	if page, err := d.ReadPage(26); err != nil || !bytes.Equal(page, large) {
		t.Errorf("got the page %.20q and %v", page, err)
	}
	if _, err := d.ReadPage(1); !errors.Is(err, store.ErrMissing) {
		t.Errorf("a removed page gives %v", err)
	}
	must(t, d.Trim(0))
	if c := load(t, d); len(c.Log) > 0 {
		t.Errorf("an emptied log has %d records", len(c.Log))
	}
	eachFile(t, dir, func(rel string, info fs.FileInfo) {
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", rel, info.Mode())
		}
	})
}

func blockOf(dir, stream string) string {
	return filepath.Join(dir, "jetstream", "$G", "streams", stream, "msgs", "1.blk")
}

func flipBit(t *testing.T, path string, bit int) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	data[bit/8] ^= 1 << (bit % 8)
	must(t, os.WriteFile(path, data, 0o600))
}

func flipText(t *testing.T, path, text string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	flipBit(t, path, 8*bytes.Index(data, []byte(text)))
}

func TestFlippedBitCostsOneRecordAtMost(t *testing.T) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	must(t, errors.Join(d.WritePage(1, []byte("first")), d.WritePage(2, []byte("other")), d.WritePage(3, []byte("third")), d.Close()))
	path := blockOf(dir, "PAGES")
	block, err := os.ReadFile(path)
	must(t, err)
	size := len(block) / 3
	for offset, want := range map[int][]uint64{0: {1, 2, 3}, 3: {1, 2, 3}, 20: {1, 2, 3}, 4: {1, 3}, 11: {1, 3}, 25: {1, 3}, size - 10: {1, 3}, size - 1: {1, 3}} {
		must(t, errors.Join(d.Close(), os.WriteFile(path, block, 0o600)))
		flipBit(t, path, 8*(size+offset)+offset%8)
		if c := load(t, d); !slices.Equal(c.Pages, want) || len(c.Complaints) != 1 {
			t.Errorf("with byte %d of a record flipped, got pages %v and complaints %q; want %v and one", offset, c.Pages, c.Complaints, want)
		}
		if page, err := d.ReadPage(3); string(page) != "third" {
			t.Errorf("with byte %d of a record flipped, the next reads %q, %v", offset, page, err)
		}
	}
}

func TestTombstoneOfADamagedPageSparesTheNext(t *testing.T) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	must(t, errors.Join(d.WritePage(1, []byte("first")), d.WritePage(2, []byte("removed")), d.RemovePage(2), d.Close()))
	flipText(t, blockOf(dir, "PAGES"), "removed")
	must(t, d.WritePage(3, []byte("new")))
	if c := load(t, d); !slices.Equal(c.Pages, []uint64{1, 3}) {
		t.Errorf("got pages %v, want 1 and 3", c.Pages)
	}
}

func TestDamageWhileRunningCostsOnePage(t *testing.T) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	must(t, errors.Join(d.WritePage(1, []byte("first")), d.WritePage(2, []byte("other")), d.Reopen()))
	flipText(t, blockOf(dir, "PAGES"), "first")
	if page, err := d.ReadPage(1); !errors.Is(err, store.ErrMissing) {
		t.Errorf("the damaged page reads %q, %v", page, err)
	}
	if page, err := d.ReadPage(2); string(page) != "other" {
		t.Errorf("the page behind it reads %q, %v", page, err)
	}
}

func TestTornWriteIsNoDamage(t *testing.T) {
	dir := t.TempDir()
	d := newDisk(t, dir)
	for _, r := range []string{"whole", "torn"} {
		_, err := d.Append([]byte(r))
		must(t, err)
	}
	must(t, d.Close())
	info, err := os.Stat(blockOf(dir, "LOG"))
	must(t, err)
	must(t, os.Truncate(blockOf(dir, "LOG"), info.Size()-3))
	if c := load(t, d); len(c.Log) != 1 || len(c.Complaints) > 0 {
		t.Errorf("got the log %q and complaints %q, want one record and none", c.Log, c.Complaints)
	}
}

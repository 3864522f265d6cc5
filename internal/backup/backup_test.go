package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/store/jet"
	"github.com/weir-mesh/weir/internal/store/storetest"
	"github.com/weir-mesh/weir/internal/storedir"
)

const (
	quota = 32 << 20
	self  = `{"format":2,"name":"a","id":"0123456789abcdef0123456789abcdef","generation":5}`
)

var taken = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// archiveOf has a right checksum, and an identity and a key before what add writes.
func archiveOf(t testing.TB, m Manifest, add func(*writer) error) []byte {
	var file bytes.Buffer
	a, err := newWriter(&file, m)
	must(t, err)
	must(t, errors.Join(a.add(identity.RecordFile, []byte(self)), a.add(storedir.ReplyKeyFile, []byte("key")), add(a)))
	_ = a.finish() // it fails after a header that lies
	return file.Bytes()
}

func sample(t testing.TB) []byte {
	return archiveOf(t, Manifest{1, 2, "a", taken}, func(a *writer) error { return a.add(mqttEntries+"0", []byte("\x01k\x01v")) })
}

func TestAnyFlippedByteOrCutIsRefused(t *testing.T) {
	whole := sample(t)
	if _, err := Verify(bytes.NewReader(whole)); err != nil {
		t.Fatal(err)
	}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		for how, file := range map[string][]byte{"flipped": flipped, "cut": whole[:i]} {
			if _, err := Verify(bytes.NewReader(file)); !errors.Is(err, ErrArchive) {
				t.Fatalf("%s at byte %d, it gives %v", how, i, err)
			}
		}
	}
}

func TestBadArchiveLeavesNothing(t *testing.T) {
	with := func(name, data string) []byte {
		return archiveOf(t, Manifest{1, 2, "a", taken}, func(a *writer) error { return a.add(name, []byte(data)) })
	}
	withHeader := func(h tar.Header) []byte {
		return archiveOf(t, Manifest{1, 2, "a", taken}, func(a *writer) error { return a.tar.WriteHeader(&h) })
	}
	nothing := func(*writer) error { return nil }
	withPage := with(pageEntries+"1", "page")
	for _, c := range []struct {
		says string
		file []byte
	}{
		{"does not begin as one does", nil},
		{"no place in a store", with("../escaped", "x")},
		{"no place in a store", with(operatorEntries+"../../../escaped", "x")},
		{"no place in a store", with("/"+storedir.ReplyKeyFile, "x")},
		{"no place in a store", with(checkpointEntries+"2", "x")},
		{"no place in a store", with(storedir.ReplyKeyFile, "twice")},
		{"no plain file", withHeader(tar.Header{Typeflag: tar.TypeSymlink, Name: "revoked.crl", Linkname: "../escaped"})},
		{"no plain file", withHeader(tar.Header{Typeflag: tar.TypeLink, Name: "revoked.crl", Linkname: "reply.key"})},
		{"claims 4294967296 bytes", withHeader(tar.Header{Name: "revoked.crl", Size: 1 << 32})},
		{"cut short", withHeader(tar.Header{Name: "revoked.crl", Size: maxEntryBytes})},
		{"cut short", withPage[:len(withPage)-2048]},
		{"checksum is wrong", bytes.Replace(withPage, []byte("page\x00\x00"), []byte("PAGE\x00\x00"), 1)},
		{"follows its end", append(sample(t), 0)},
		{"queries/0 is damaged", with(queryEntries+"0", "\x01k")},
		{"journal/log/0 is damaged", with(logEntries+"0", "\x7fshort")},
		{"use the release that wrote it", archiveOf(t, Manifest{format + 1, 2, "a", taken}, nothing)},
		{"use the release that wrote it", archiveOf(t, Manifest{1, identity.Format + 1, "a", taken}, nothing)},
		{"set the clock", archiveOf(t, Manifest{1, 2, "a", taken.Add(48 * time.Hour)}, nothing)},
	} {
		empty := t.TempDir()
		for _, dir := range []string{empty, filepath.Join(empty, "new", "store")} {
			_, err := Restore(bytes.NewReader(c.file), dir, taken)
			if left, gone := os.ReadDir(empty); err == nil || !strings.Contains(err.Error(), c.says) || len(left) > 0 || gone != nil {
				t.Errorf("got %v, and %v is left (%v); want an error with %q, and nothing", err, left, gone, c.says)
			}
		}
	}
}

func FuzzRestore(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		dir := filepath.Join(t.TempDir(), "store")
		if _, err := Restore(bytes.NewReader(file), dir, taken); (err != nil) != isAbsent(dir) {
			t.Errorf("got %v, and the directory says otherwise", err)
		}
	})
}

// hook calls before ahead of each write.
type hook struct {
	bytes.Buffer
	before func()
}

func (h *hook) Write(p []byte) (int, error) {
	h.before()
	return h.Buffer.Write(p)
}

func TestBackupKeepsThePagesThatTheStoreRemovesMeanwhile(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, identity.RecordFile), []byte(self), 0o600))
	disk := jet.New(dir)
	defer disk.Close()
	journal := &Journal{Disk: disk}
	live := storetest.Open(t, journal, quota, storetest.Epoch)
	q, want := live.Subscribe("s"), []uint64(nil)
	for serial := uint64(1); serial <= 110; serial++ {
		must(t, errors.Join(live.Offer(live.Event(serial, 30_000), q), live.Sync()))
		want = append(want, serial)
	}
	var held int
	file := &hook{before: func() {
		if len(journal.uncopied) > 0 && q.Len() > 0 {
			live.Drain(q)
			live.Pass(15 * time.Second)
			for _, removed := range journal.uncopied {
				if removed {
					held++
				}
			}
		}
	}}
	must(t, Source{Dir: dir, Journal: journal}.write(file))
	left, err := disk.Load()
	must(t, err)
	if held < 5 || len(left.Pages) > 1 { // one holds the ids
		t.Errorf("%d pages were removed during the backup, and %d are left; want many, and one at most", held, len(left.Pages))
	}

	restoredDir := t.TempDir()
	_, err = Restore(&file.Buffer, restoredDir, time.Now())
	must(t, err)
	restoredDisk := jet.New(restoredDir)
	defer restoredDisk.Close()
	restored := storetest.Open(t, restoredDisk, quota, storetest.Epoch.Add(time.Hour))
	if got := restored.Drain(restored.Named("s")); !slices.Equal(got, want) || len(restored.Reports) > 0 || restored.ID() == live.ID() {
		t.Errorf("got the events %v, the reports %q and the id %x; want all, none, and not %x", got, restored.Reports, restored.ID(), live.ID())
	}
}

func TestRestoredNodeOutranksRunsSinceTheBackup(t *testing.T) {
	dir := t.TempDir()
	_, err := Restore(bytes.NewReader(sample(t)), dir, taken)
	must(t, err)
	if got, err := identity.Read(dir); err != nil || got.Generation <= uint64(taken.Add(12*time.Hour).UnixMilli()) {
		t.Errorf("got %+v and %v, want a generation that a clock in the wrong zone cannot have given", got, err)
	}
}

func TestStoreHeldByAnOlderNodeIsRefused(t *testing.T) {
	dir := t.TempDir()
	node, err := identity.Open(dir, "a")
	must(t, err)
	defer node.Close()
	if _, err := Take(t.Context(), dir, new(bytes.Buffer)); err == nil || !strings.Contains(err.Error(), "offers no backup") {
		t.Errorf("got %v", err)
	}
}

func TestRestoreByRootIsForTheDirectorysOwner(t *testing.T) {
	const nobody = 65534
	dir := t.TempDir()
	if os.Geteuid() != 0 || os.Chown(dir, nobody, nobody) != nil {
		t.Skip("this test needs root")
	}
	_, err := Restore(bytes.NewReader(sample(t)), dir, taken)
	must(t, err)
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if header, _ := tar.FileInfoHeader(info, ""); header.Uid != nobody {
			t.Errorf("%s belongs to %d", path, header.Uid)
		}
		return err
	}))
}

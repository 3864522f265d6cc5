package jet_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m,mode=0700"); err != nil {
		t.Skipf("this test needs the right to mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// fill takes all that is free, as another program would, and returns the file's path.
func fill(t *testing.T, dir string) string {
	f, err := os.OpenFile(filepath.Join(dir, "other"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer f.Close()
	if _, err := f.Write(make([]byte, 16<<20)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gives %v", err)
	}
	return f.Name()
}

// backlog leaves so many events in pages.
func backlog(t *testing.T, o *storetest.Owner, events uint64) (serials []uint64) {
	q := o.Subscribe("s")
	for serial := uint64(1); serial <= events; serial++ {
		must(t, errors.Join(o.Offer(o.Event(serial, eventBytes), q), o.Sync()))
		serials = append(serials, serial)
	}
	o.Stop()
	return serials
}

// refuse has a write fail. JetStream's silence would show as a timeout.
func refuse(t *testing.T, o *storetest.Owner, cause func(), want error) {
	must(t, o.Offer(o.Event(1000, 200_000), o.Named("s")))
	cause()
	if err := o.Sync(); !errors.Is(err, want) || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestDiskFilledByAnotherIsDrainedAndRecovers(t *testing.T) {
	dir := smallDisk(t)
	o := storetest.Open(t, newDisk(t, dir), quota, storetest.Epoch)
	want := backlog(t, o, 400)
	refuse(t, o, func() { fill(t, dir) }, store.ErrFull)
	o.Pass(time.Second)
	q := o.Named("s")
	if got := o.Drain(q); !slices.Equal(got, want) {
		t.Fatalf("got the events %v, want the %d that were acknowledged", got, len(want))
	}
	o.Pass(15 * time.Second)
	must(t, errors.Join(o.Offer(o.Event(1001, 100), q), o.Sync()))
	if len(o.Reports) > 0 {
		t.Errorf("got the reports %q", o.Reports)
	}
}

func TestStoreOpensOnADiskWithNoByteFree(t *testing.T) {
	dir := smallDisk(t)
	d := newDisk(t, dir)
	o := storetest.Open(t, d, quota, storetest.Epoch)
	want := backlog(t, o, 400)
	must(t, errors.Join(d.Close(), os.Remove(filepath.Join(dir, "jetstream", "reserve"))))
	// Whatever a start frees is taken too.
	must(t, d.Reopen())
	other := fill(t, dir)
	must(t, d.Close())
	fill(t, dir)

	o = storetest.Open(t, d, quota, storetest.Epoch.Add(time.Hour))
	q := o.Named("s")
	if err := o.Offer(o.Event(1000, 100), q); !errors.Is(err, store.ErrFull) {
		t.Errorf("a new event gives %v", err)
	}
	for _, serial := range want {
		e := o.Take(q, 0)
		for tries := 0; e == nil && tries < 5; tries++ { // a write has failed
			o.Pass(time.Second)
			e = o.Take(q, 0)
		}
		if e == nil || e.Serial != serial {
			t.Fatalf("got %+v for event %d; problems: %q", e, serial, o.Usage().Problems)
		}
	}
	o.Pass(15 * time.Second)
	must(t, os.Remove(other))
	o.Pass(5 * time.Second)
	must(t, errors.Join(o.Offer(o.Event(1001, 100), q), o.Sync(), d.Close()))
	o = storetest.Open(t, d, quota, storetest.Epoch.Add(2*time.Hour))
	if got := o.Drain(o.Named("s")); !slices.Equal(got, []uint64{1001}) || len(o.Reports) > 0 {
		t.Errorf("got the events %v and the reports %q", got, o.Reports)
	}
}

// The limit holds for every file of the process, `go test`'s own log too. So the test runs in a process of its own.
func TestWriteErrorIsPromptAndPasses(t *testing.T) {
	const alone = "WEIR_TEST_ALONE"
	if os.Getenv(alone) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), alone+"=1")
		if said, err := child.CombinedOutput(); err != nil || !bytes.Contains(said, []byte("--- PASS: "+t.Name())) {
			t.Fatalf("%v:\n%s", err, said)
		}
		return
	}
	d := newDisk(t, t.TempDir())
	o := storetest.Open(t, d, quota, storetest.Epoch)
	want := backlog(t, o, 5)
	var old syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &old))
	lift := func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &old)) }
	defer lift()
	refuse(t, o, func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 150_000, Max: old.Max})) }, store.ErrFailed)
	lift()
	o.Pass(3 * time.Second)
	must(t, errors.Join(o.Offer(o.Event(1001, 100), o.Named("s")), o.Sync(), d.Close()))
	o = storetest.Open(t, d, quota, storetest.Epoch.Add(time.Hour))
	if got := o.Drain(o.Named("s")); !slices.Equal(got, append(want, 1001)) || len(o.Reports) > 0 {
		t.Errorf("got the events %v and the reports %q", got, o.Reports)
	}
}

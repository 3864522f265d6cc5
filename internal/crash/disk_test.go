//go:build linux

package crash

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

const diskBytes = 8 << 20

// smallDisk holds a node's store.
type smallDisk struct {
	t   *testing.T
	dir string
}

func mountSmallDisk(t *testing.T, n *testproc.Node) smallDisk {
	t.Helper()
	d := smallDisk{t, n.Store}
	if err := syscall.Mount("tmpfs", d.dir, "tmpfs", 0, "size=8m"); err != nil {
		t.Skipf("a full disk needs a tmpfs, and this user may not mount one: %v", err)
	}
	t.Cleanup(func() {
		n.Kill()
		must(t, syscall.Unmount(d.dir, syscall.MNT_DETACH))
	})
	n.Store = filepath.Join(d.dir, "store")
	return d
}

// fill takes all that is free with another file.
func (d smallDisk) fill() {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.dir, "other"), make([]byte, diskBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: got %v, want %v", err, syscall.ENOSPC)
	}
}

func (d smallDisk) free() { must(d.t, os.Remove(filepath.Join(d.dir, "other"))) }

func TestADiskThatEventsFillRefusesMoreAndLosesNone(t *testing.T) {
	a, b, _ := pair(t)
	mountSmallDisk(t, a)
	testproc.Start(a, b)
	register(t, b, "log", "x")
	b.Kill()

	s := series{subject: "x", source: "meter", size: 4 << 10}
	end := s.storeUntilFull(t, a, 0)
	if got, want := end*s.size, diskBytes/4; got < want {
		t.Errorf("the disk was full at %d bytes of events, want %d at least", got, want)
	}
	awaitReport(t, a, "its disk has only")
	a.Kill()
	testproc.Start(a, b)
	sub := attach(t, b, "log", "x")
	s.expect(t, sub, 0, end)
	s.storeOnceThereIsRoom(t, a, end)
	s.expect(t, sub, end, end+1)
}

func TestAnOriginDeliversFromADiskThatAnotherFileFills(t *testing.T) {
	t.Parallel()
	for name, fill := range map[string]func(*testproc.Node, smallDisk){
		"while it runs":       func(_ *testproc.Node, d smallDisk) { d.fill() },
		"after it is killed":  func(n *testproc.Node, d smallDisk) { n.Kill(); d.fill(); n.Start() },
		"after it is stopped": func(n *testproc.Node, d smallDisk) { n.Stop(); d.fill(); n.Start() },
	} {
		t.Run(name, func(t *testing.T) {
			a, b, _ := pair(t)
			disk := mountSmallDisk(t, a)
			testproc.Start(a, b)
			register(t, b, "log", "x")
			b.Kill()
			s := series{subject: "x", source: "meter", size: 4 << 10}
			s.store(t, a, 0, 200)

			fill(a, disk)
			end := s.storeUntilFull(t, a, 200)
			awaitReport(t, a, "space")
			b.Start()
			sub := attach(t, b, "log", "x")
			s.expect(t, sub, 0, end)

			disk.free()
			s.storeOnceThereIsRoom(t, a, end)
			s.expect(t, sub, end, end+1)
			a.Kill()
			a.Start()
			expectNoMore(t, a, sub)
			expectNoDamage(t, a)
		})
	}
}

func TestEventsWaitAtTheirOriginWhileTheSubscribersDiskIsFull(t *testing.T) {
	a, b, _ := pair(t)
	disk := mountSmallDisk(t, b)
	testproc.Start(a, b)
	register(t, b, "log", "x")
	s := series{subject: "x", source: "meter", size: 4 << 10}
	s.store(t, a, 0, 100)
	awaitNoBacklog(t, a)

	disk.fill()
	s.store(t, a, 100, 300)
	awaitReport(t, b, "space")
	testmesh.Eventually(t, "the reason at the origin", func() bool { return strings.Contains(a.Durable("log").Held, "node b takes no more") })
	sub := attach(t, b, "log", "x")
	s.expect(t, sub, 0, 100)

	disk.free()
	s.expect(t, sub, 100, 300)
	expectNoMore(t, a, sub)
	expectNoDamage(t, b)
}

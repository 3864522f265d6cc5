// Package storetest has a store.Disk in memory, which can fill, fail, crash and
// be damaged, and an Owner that runs a store on a virtual clock.
package storetest

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/weir-mesh/weir/internal/store"
)

// ErrNoSpace is the error of a write beyond the capacity.
var ErrNoSpace = errors.New("no space left on device")

// Disk implements store.Disk, for one goroutine at a time. As on JetStream,
// once a write has failed nothing works until Reopen.
type Disk struct {
	capacity int64

	checkpoints [2][]byte
	log         []record
	position    uint64
	pages       map[uint64][]byte
	// oldMark is the one before mark, which a crash may bring back.
	mark, oldMark []byte
	used          int64

	faults [numOps]fault
	calls  [numOps]int
	broken error
}

type record struct {
	position uint64
	data     []byte
}

// New is an empty disk of so many bytes.
func New(capacity int64) *Disk { return &Disk{capacity: capacity, pages: map[uint64][]byte{}} }

// SetCapacity may go below Used: what is there stays.
func (d *Disk) SetCapacity(capacity int64) { d.capacity = capacity }

// Used counts the bytes of the log, the checkpoints and the pages.
func (d *Disk) Used() int64 { return d.used }

// Pages lists their ids in rising order.
func (d *Disk) Pages() []uint64 { return slices.Sorted(maps.Keys(d.pages)) }

// Records counts those in the log.
func (d *Disk) Records() int { return len(d.log) }

func (d *Disk) take(size int) error {
	if d.used+int64(size) > d.capacity {
		return ErrNoSpace
	}
	d.used += int64(size)
	return nil
}

// Load implements store.Disk.
func (d *Disk) Load() (c store.Contents, err error) {
	err = d.do(Load, func() error {
		c = store.Contents{Checkpoints: d.checkpoints, Position: d.position, Mark: d.mark, Pages: d.Pages()}
		for _, r := range d.log {
			c.Log = append(c.Log, r.data)
		}
		return nil
	})
	return c, err
}

// Append implements store.Disk.
func (d *Disk) Append(data []byte) (uint64, error) {
	err := d.do(Append, func() error {
		if err := d.take(len(data)); err != nil {
			return err
		}
		d.position++
		d.log = append(d.log, record{d.position, bytes.Clone(data)})
		return nil
	})
	return d.position, err
}

// Trim implements store.Disk.
func (d *Disk) Trim(position uint64) error {
	return d.do(Trim, func() error {
		for len(d.log) > 0 && (position == 0 || d.log[0].position <= position) {
			d.RemoveRecords(0, 1)
		}
		return nil
	})
}

// Mark implements store.Disk.
func (d *Disk) Mark(mark []byte) error {
	return d.do(Mark, func() error {
		d.oldMark, d.mark = d.mark, bytes.Clone(mark)
		return nil
	})
}

// WriteCheckpoint implements store.Disk.
func (d *Disk) WriteCheckpoint(which int, checkpoint []byte) error {
	if d.broken == nil { // so a failure costs the copy, as the interface allows
		d.RemoveCheckpoint(which)
	}
	return d.do(WriteCheckpoint, func() error {
		err := d.take(len(checkpoint))
		if err == nil {
			d.checkpoints[which] = bytes.Clone(checkpoint)
		}
		return err
	})
}

// WritePage implements store.Disk.
func (d *Disk) WritePage(id uint64, page []byte) error {
	return d.do(WritePage, func() error {
		err := d.take(len(page))
		if err == nil {
			d.LosePage(id)
			d.pages[id] = bytes.Clone(page)
		}
		return err
	})
}

// ReadPage implements store.Disk.
func (d *Disk) ReadPage(id uint64) (page []byte, err error) {
	err = d.do(ReadPage, func() error {
		var ok bool
		if page, ok = d.pages[id]; !ok {
			return store.ErrMissing
		}
		return nil
	})
	return page, err
}

// RemovePage implements store.Disk.
func (d *Disk) RemovePage(id uint64) error {
	return d.do(RemovePage, func() error {
		d.LosePage(id)
		return nil
	})
}

// Reopen implements store.Disk.
func (d *Disk) Reopen() error {
	if !errors.Is(d.broken, ErrCrashed) {
		d.broken = nil
	}
	return d.do(Reopen, func() error { return nil })
}

// SetAside implements store.Disk. What is set aside takes no space.
func (d *Disk) SetAside() (string, error) {
	return "(memory)", d.do(SetAside, func() error {
		*d = Disk{capacity: d.capacity, pages: map[uint64][]byte{}, faults: d.faults, calls: d.calls}
		return nil
	})
}

// Space implements store.Disk.
func (d *Disk) Space() (store.Space, error) {
	return store.Space{Free: max(d.capacity-d.used, 0), Total: d.capacity}, nil
}

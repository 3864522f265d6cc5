package sim

import (
	"bytes"
	"maps"
	"slices"

	"github.com/weir-mesh/weir/internal/store"
)

// disk is a store.Disk in memory that never fails. The store's quota bounds it.
type disk struct {
	checkpoints [2][]byte
	log         [][]byte
	// position is that of the log's last record.
	position uint64
	mark     []byte
	pages    map[uint64][]byte
}

func newDisk() *disk { return &disk{pages: map[uint64][]byte{}} }

func (d *disk) Load() (store.Contents, error) {
	return store.Contents{
		Checkpoints: d.checkpoints, Log: slices.Clone(d.log), Position: d.position,
		Mark: d.mark, Pages: slices.Sorted(maps.Keys(d.pages)),
	}, nil
}

func (d *disk) Append(record []byte) (uint64, error) {
	d.log = append(d.log, bytes.Clone(record))
	d.position++
	return d.position, nil
}

func (d *disk) Trim(position uint64) error {
	keep := 0
	if position > 0 {
		keep = min(int(d.position-position), len(d.log))
	}
	d.log = slices.Delete(d.log, 0, len(d.log)-keep)
	return nil
}

func (d *disk) Mark(mark []byte) error {
	d.mark = bytes.Clone(mark)
	return nil
}

func (d *disk) WriteCheckpoint(which int, checkpoint []byte) error {
	d.checkpoints[which] = bytes.Clone(checkpoint)
	return nil
}

func (d *disk) WritePage(id uint64, page []byte) error {
	d.pages[id] = bytes.Clone(page)
	return nil
}

func (d *disk) ReadPage(id uint64) ([]byte, error) {
	if page, ok := d.pages[id]; ok {
		return page, nil
	}
	return nil, store.ErrMissing
}

func (d *disk) RemovePage(id uint64) error {
	delete(d.pages, id)
	return nil
}

func (*disk) Reopen() error { return nil }

func (d *disk) SetAside() (string, error) {
	*d = *newDisk()
	return "nowhere", nil
}

func (*disk) Space() (store.Space, error) {
	return store.Space{Free: 16 * quotaBytes, Total: 16 * quotaBytes}, nil
}

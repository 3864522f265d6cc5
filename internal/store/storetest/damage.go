package storetest

import (
	"bytes"
	"slices"
)

// flip leaves data as it is, since copies of a Disk share it. The bit wraps around.
func flip(data []byte, bit int) []byte {
	if data = bytes.Clone(data); len(data) > 0 {
		data[bit/8%len(data)] ^= 1 << (bit % 8)
	}
	return data
}

// FlipPage flips a bit of one of Pages.
func (d *Disk) FlipPage(id uint64, bit int) { d.pages[id] = flip(d.pages[id], bit) }

// LosePage removes a page, if it is there.
func (d *Disk) LosePage(id uint64) {
	d.used -= int64(len(d.pages[id]))
	delete(d.pages, id)
}

// FlipRecord flips a bit of the log's record i, counted from 0.
func (d *Disk) FlipRecord(i, bit int) { d.log[i].data = flip(d.log[i].data, bit) }

// RemoveRecords removes those of the log from from on, and before to.
func (d *Disk) RemoveRecords(from, to int) {
	for _, r := range d.log[from:to] {
		d.used -= int64(len(r.data))
	}
	d.log = slices.Delete(d.log, from, to)
}

// FlipCheckpoint flips a bit of copy 0 or 1.
func (d *Disk) FlipCheckpoint(which, bit int) { d.checkpoints[which] = flip(d.checkpoints[which], bit) }

// RemoveCheckpoint removes copy 0 or 1.
func (d *Disk) RemoveCheckpoint(which int) {
	d.used -= int64(len(d.checkpoints[which]))
	d.checkpoints[which] = nil
}

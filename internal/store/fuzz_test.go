package store_test

import (
	"errors"
	"hash/crc32"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/storetest"
)

// FuzzOpen gives nonsense the right checksums.
func FuzzOpen(f *testing.F) {
	const smallQuota = 64 << 10
	d := storetest.New(roomyDisk)
	o := storetest.Open(f, d, smallQuota, storetest.Epoch)
	q := o.Subscribe("s")
	offer := func(serial uint64, p event.Profile) {
		e := o.Event(serial, 0)
		if e.Profile = p; o.Offer(e, q) != nil {
			f.Fatal("no room")
		}
	}
	offer(1, event.Profile{Evictable: true, Validity: time.Hour})
	offer(2, event.Profile{Supersede: true})
	q.Pass(1, 1, 5)
	o.Stop()
	o = storetest.Open(f, d, smallQuota, storetest.Epoch)
	q = o.Named("s")
	o.Take(q, 0)
	offer(3, event.Profile{})
	err := o.Sync()
	c, loadErr := d.Load()
	page, pageErr := d.ReadPage(1)
	ids, idsErr := d.ReadPage(2)
	if err = errors.Join(err, loadErr, pageErr, idsErr); err != nil {
		f.Fatal(err)
	}
	bare := func(data []byte) []byte { return data[:len(data)-crc32.Size] }
	f.Add(bare(c.Checkpoints[0]), bare(c.Log[0]), bare(c.Mark), bare(page), bare(ids))

	f.Fuzz(func(t *testing.T, checkpoint, commit, mark, page, ids []byte) {
		d := storetest.New(roomyDisk)
		_, err := d.Append(store.Pack(commit))
		if err = errors.Join(err, d.WriteCheckpoint(0, store.Pack(checkpoint)), d.Mark(store.Pack(mark)), d.WritePage(1, store.Pack(page)), d.WritePage(2, store.Pack(ids))); err != nil {
			t.Skip(err)
		}
		o := storetest.Open(t, d, smallQuota, storetest.Epoch.Add(time.Minute))
		o.Pass(time.Second)
		for _, q := range o.Queues() {
			_ = o.Offer(o.Event(9, smallQuota/2), q) // it may be full
			o.Settle()
			for lane := range store.Lanes {
				for w, reading := q.First(lane, 1, store.End); reading || w.Item != nil; w, reading = q.First(lane, 1, store.End) {
					if o.Settle(); !reading {
						q.Done(lane, runs.Of(w.Number))
					}
				}
			}
			if q.Len() > 0 {
				t.Errorf("%d events cannot be delivered", q.Len())
			}
		}
		o.Stop()
	})
}

package broker

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/internal/backup"
	"github.com/weir-mesh/weir/internal/store"
	"github.com/weir-mesh/weir/internal/store/jet"
)

const (
	// storeIdle is how often a store that nobody waits for is asked for work.
	storeIdle = 50 * time.Millisecond
	// finishFor bounds the last checkpoint. Without it the next start reads the log instead.
	finishFor = 2 * time.Second
)

// storage is the store and its disk. The disk belongs to runStore, and the rest needs a turn.
type storage struct {
	store *store.Store
	disk  *jet.Disk
	// journal is the way to the disk once the store is open.
	journal *backup.Journal
	// idle is set while runStore waits for wake.
	idle bool
	wake chan struct{}
}

func openStorage(config Config, generation uint64, random *rand.Rand, wall time.Time) (*storage, error) {
	disk := jet.New(config.Store)
	s, err := store.Open(disk, store.Config{QuotaBytes: config.Limits.StoreBytes, Generation: generation, Rand: random}, 0, wall)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store: %w; check its permissions and free space", err), disk.Close())
	}
	return &storage{store: s, disk: disk, journal: &backup.Journal{Disk: disk}, wake: make(chan struct{}, 1)}, nil
}

// runStore does the store's I/O, one job at a time. What comes in during a sync shares the next.
func (c *core) runStore() {
	s := c.storage
	idle := time.NewTicker(storeIdle)
	defer idle.Stop()
	var job *store.Job
	for {
		c.enter()
		if job != nil {
			c.mesh.Finish(c.now, job)
		}
		job = c.mesh.Work(c.now, c.wall())
		// An urgent store with no job has failed, and waits to try again.
		s.idle = job == nil && !s.store.Urgent()
		c.leave()
		select {
		case <-c.stop:
			return
		default:
		}
		if job != nil {
			s.journal.Run(job)
			continue
		}
		select {
		case <-s.wake:
		case <-idle.C:
		case <-c.stop:
			return
		}
	}
}

// finishStore leaves everything in a checkpoint. It needs a turn.
func (c *core) finishStore() {
	if s := c.storage; s != nil && !s.store.AtRest() {
		s.store.Finalize()
		c.woken = append(c.woken, s.wake)
		c.await(time.Now().Add(finishFor), s.store.AtRest)
	}
}

// offerBackups returns what ends that. A node that can offer none still runs.
func (c *core) offerBackups(dir string) (stop func() error) {
	source := backup.Source{Dir: dir, Journal: c.storage.journal, Queries: c.saves.db}
	if c.devices != nil {
		source.MQTT = c.devices.file
	}
	stop, err := backup.Serve(source, c.log)
	if err != nil {
		c.log.Warn("the store can be backed up only while the node is stopped", "error", err)
		return func() error { return nil }
	}
	return stop
}

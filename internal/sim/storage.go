package sim

import (
	"math/rand/v2"
	"time"

	"github.com/weir-mesh/weir/internal/store"
)

const (
	quotaBytes = 1 << 30
	// syncTime is how long each of a store's jobs takes.
	syncTime = 2 * time.Millisecond
	// storeIdle is how often a store that nobody waits for is asked for work.
	storeIdle = 50 * time.Millisecond
)

// storage is empty unless the nodes have stores. The disk outlives a crash, and the job in progress does not.
type storage struct {
	disk *disk
	// records are what its queries have saved.
	records map[string][]byte
	store   *store.Store
	job     *store.Job
	// idle is set while something urgent may cut short the wait for work.
	idle bool
	work alarm
}

func (n *node) openStore(random *rand.Rand) *store.Store {
	if n.disk == nil {
		n.disk, n.records, n.work.ring = newDisk(), map[string][]byte{}, n.runStore
	}
	var err error
	config := store.Config{QuotaBytes: quotaBytes, Generation: n.generation, Rand: random}
	if n.store, err = store.Open(n.disk, config, n.enter(), n.world.wall()); err != nil {
		panic(err) // a disk in memory neither fails nor is damaged
	}
	n.world.set(&n.work, n.world.now)
	return n.store
}

func (n *node) runStore() {
	m := n.world
	if n.job != nil {
		n.job.Run(n.disk)
		n.core.Finish(n.enter(), n.job)
	}
	n.job = n.core.Work(n.enter(), m.wall())
	if n.idle = n.job == nil && !n.store.Urgent(); n.job != nil {
		m.set(&n.work, m.now+syncTime)
	} else {
		m.set(&n.work, m.now+storeIdle)
	}
}

func (n *node) workIfUrgent() {
	if n.store != nil && n.idle && n.store.Urgent() {
		n.idle = false
		n.world.set(&n.work, n.world.now)
	}
}

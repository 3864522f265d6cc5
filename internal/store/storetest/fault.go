package storetest

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/weir-mesh/weir/internal/store"
)

// The errors of a Disk that was told to fail, and of one that has crashed.
var (
	ErrInjected = errors.New("input/output error")
	ErrCrashed  = errors.New("the disk has lost power")
)

// Op is a method of store.Disk.
type Op uint8

// The operations that can be made to fail.
const (
	Append Op = iota
	Trim
	WriteCheckpoint
	WritePage
	RemovePage
	Mark
	ReadPage
	Reopen
	Load
	SetAside
	numOps
)

// Writes are the operations that are synced.
var Writes = []Op{Append, Trim, WriteCheckpoint, WritePage, RemovePage}

// When says whether an operation that fails has taken effect.
type When bool

// An operation fails Before or After taking effect.
const (
	Before When = false
	After  When = true
)

type fault struct {
	times int
	when  When
}

// Fail makes operations fail until Heal.
func (d *Disk) Fail(when When, ops ...Op) {
	for _, op := range ops {
		d.faults[op] = fault{math.MaxInt, when}
	}
}

// FailOnce makes each of the operations fail the next time.
func (d *Disk) FailOnce(when When, ops ...Op) {
	for _, op := range ops {
		d.faults[op] = fault{1, when}
	}
}

// Heal ends all that Fail and FailOnce began. A write that has failed still needs Reopen.
func (d *Disk) Heal() { clear(d.faults[:]) }

// Calls counts how often an operation has been tried.
func (d *Disk) Calls(op Op) int { return d.calls[op] }

func (d *Disk) do(op Op, effect func() error) (err error) {
	if d.calls[op]++; d.broken != nil {
		return d.broken
	}
	f := d.faults[op]
	if f.times == 0 || f.when == After {
		err = effect()
	}
	if f.times > 0 {
		d.faults[op].times--
		err = ErrInjected
	}
	if err != nil && op != Mark && op != ReadPage && !errors.Is(err, store.ErrMissing) {
		d.broken = err
	}
	return err
}

// Copy is a healthy disk with the same contents, as SIGKILL would leave them.
func (d *Disk) Copy() *Disk {
	return &Disk{
		capacity: d.capacity, checkpoints: d.checkpoints, log: slices.Clone(d.log), position: d.position,
		pages: maps.Clone(d.pages), mark: d.mark, oldMark: d.oldMark, used: d.used,
	}
}

// Crash returns the disk as it is after a loss of power: without the latest
// mark, which was not synced. From then on d fails, so a job of the old store changes nothing.
func (d *Disk) Crash() *Disk {
	after := d.Copy()
	after.mark, d.broken = d.oldMark, ErrCrashed
	return after
}

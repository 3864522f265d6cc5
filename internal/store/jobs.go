package store

import (
	"fmt"
	"time"
)

// A failed disk is tried again after retryAfter, and the free space is looked at every lookEvery.
const (
	retryAfter = time.Second
	lookEvery  = time.Second
)

// Job is one piece of I/O. The owner calls Run, during which the store may be
// used, and then Finish.
type Job struct {
	store    *Store
	run      func(Disk) error
	finished func()
	err      error
	space    Space
}

// failure is set from an error of the disk until a checkpoint has made up for it.
type failure struct {
	err      error
	reopenAt time.Duration
	reopened bool
}

func (s *Store) job(run func(Disk) error, finished func()) *Job {
	return &Job{store: s, run: run, finished: finished, space: s.space.disk}
}

// Run touches nothing of the store.
func (j *Job) Run(d Disk) {
	j.err = j.run(d)
	if space, err := d.Space(); err == nil {
		j.space = space
	}
}

// Finish may call those who wait for the store.
func (j *Job) Finish(now time.Duration) {
	s := j.store
	s.clock.now, s.space.disk, s.space.lookedAt = now, j.space, now
	if j.err == nil {
		j.finished()
		return
	}
	err := fmt.Errorf("%w: %w; the node keeps trying, and refuses guaranteed events until it can", ErrFailed, j.err)
	if j.space.Free < s.margin() {
		err = fmt.Errorf("%w: its disk has no space left; free some, and the node goes on by itself (%w)", ErrFull, j.err)
	}
	s.failure = failure{err: err, reopenAt: now + retryAfter}
	s.abandonCheckpoint()
	s.withdraw(err)
}

// Failure is why the store cannot write, or nil.
func (s *Store) Failure() error { return s.failure.err }

// Urgent reports whether somebody is waiting for Next to be called.
func (s *Store) Urgent() bool {
	return len(s.log.waiters)+len(s.log.freshEvents)+len(s.cache.wanted) > 0
}

// Next is the job to do now, or nil. The last one must have finished. Unless the
// store is Urgent, it is enough to ask again in a moment.
func (s *Store) Next(now time.Duration, wall time.Time) *Job {
	s.clock.now, s.clock.wall = now, wall
	if s.failure.err != nil {
		return s.nextAfterFailure()
	}
	// Commits, reads and a checkpoint's steps take turns, so that none holds up the others for long.
	for range kindsOfJob {
		s.turn = (s.turn + 1) % kindsOfJob
		if j := s.nextOfKind(s.turn); j != nil {
			return j
		}
	}
	if j := s.nextScrub(); j != nil || now < s.space.lookedAt+lookEvery {
		return j
	}
	return s.job(func(Disk) error { return nil }, func() {})
}

const (
	committing = iota
	reading
	checkpointing
	kindsOfJob
)

func (s *Store) nextOfKind(kind int) *Job {
	switch {
	case kind == reading:
		return s.nextRead()
	case kind == checkpointing:
		return s.nextSave()
	case s.saving.required || !s.log.due(s.clock) || s.saving.behind(s):
		return nil
	}
	return s.commit()
}

// nextAfterFailure goes on reading, since only deliveries can free a full disk.
func (s *Store) nextAfterFailure() *Job {
	f := &s.failure
	if !f.reopened {
		s.log.cut(s.clock) // the checkpoint will hold it all
		if s.clock.now < f.reopenAt {
			return nil
		}
		return s.job(Disk.Reopen, func() { f.reopened = true })
	}
	if j := s.nextRead(); j != nil {
		return j
	}
	if s.saving.steps != nil {
		return s.nextSave()
	}
	s.log.cut(s.clock)
	if s.clock.now < s.space.lookedAt+lookEvery {
		return nil
	}
	if s.space.disk.Free > s.space.unsavedBytes+2*s.saving.bytes {
		return s.nextSave()
	}
	return s.job(func(Disk) error { return nil }, func() {})
}

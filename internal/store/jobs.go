package store

import (
	"fmt"
	"time"
)

const (
	// A failed disk is opened again after retryAfter, and written to after as long again, or if it is still full after retryFullAfter.
	retryAfter     = time.Second
	retryFullAfter = 10 * time.Second
	// lookEvery is how often the free space is looked at.
	lookEvery = time.Second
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
	err error
	// at is when it failed, and then when it was reopened.
	at                   time.Duration
	reopened, recovering bool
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
	s.failure = failure{err: err, at: now}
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
	s.cache.retry(now)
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
	if j := s.nextScrub(); j != nil {
		return j
	}
	return s.nextLook()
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
	f, now := &s.failure, s.clock.now
	if s.saving.steps == nil {
		s.log.cut(s.clock) // the checkpoint will hold it all
	}
	if !f.reopened {
		if now < f.at+retryAfter {
			return nil
		}
		return s.job(Disk.Reopen, func() { f.reopened, f.at = true, s.clock.now })
	}
	// On a disk that stays full, a checkpoint may still fit where the last one was, and then frees what has been delivered.
	hopeful := now >= f.at+retryFullAfter && s.space.unsavedBytes <= s.space.disk.Free
	f.recovering = f.recovering || now >= f.at+retryAfter && (s.hasRoomToRecover() || hopeful)
	if s.turn = (s.turn + 1) % 2; !f.recovering || s.turn == 0 {
		if j := s.nextRead(); j != nil {
			return j
		}
	}
	if f.recovering {
		return s.nextSave()
	}
	return s.nextLook()
}

func (s *Store) hasRoomToRecover() bool {
	return s.space.disk.Free > s.space.unsavedBytes+2*s.saving.bytes
}

// nextLook does nothing, but every job finds out the free space.
func (s *Store) nextLook() *Job {
	if s.clock.now < s.space.lookedAt+lookEvery {
		return nil
	}
	return s.job(func(Disk) error { return nil }, func() {})
}

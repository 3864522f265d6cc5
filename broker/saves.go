package broker

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/weir-mesh/weir/internal/recordfile"
	"github.com/weir-mesh/weir/internal/storedir"
	"github.com/weir-mesh/weir/internal/stream/engine"
)

// saves is the queries' way to the disk. The file belongs to runSaves, and the rest needs a turn.
type saves struct {
	// db is nil if the node has no store.
	db   *recordfile.DB[engine.Record]
	wake chan struct{}
	// records and waiting gather during one write for the next.
	records []engine.Record
	waiting []func(time.Duration, error)
	// problems are for the status: what was damaged at the start, and why the last write failed.
	damaged []string
	failure error
}

// openSaves returns what the node's queries had saved.
func openSaves(dir string) (s *saves, saved []engine.Record, err error) {
	s = &saves{wake: make(chan struct{}, 1)}
	if dir != "" {
		s.db, saved, s.damaged, err = recordfile.Open[engine.Record](filepath.Join(dir, storedir.QueriesFile), "submit its queries again")
	}
	return s, saved, err
}

func (s *saves) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}

func (s *saves) problems() (problems []string) {
	if len(s.damaged) > 0 {
		problems = append(problems, fmt.Sprintf("%d records of %s were damaged, the first %.80q; see `weir query ls`, and submit again what is missing",
			len(s.damaged), storedir.QueriesFile, s.damaged[0]))
	}
	if s.failure != nil {
		problems = append(problems, s.failure.Error())
	}
	return problems
}

func (o *outlet) Save(records []engine.Record, done func(time.Duration, error)) {
	s := o.saves
	if len(s.records)+len(s.waiting) == 0 {
		o.woken = append(o.woken, s.wake)
	}
	if s.db != nil {
		s.records = append(s.records, records...)
	}
	if done != nil {
		s.waiting = append(s.waiting, done)
	}
}

func (c *core) runSaves() {
	for stopping := false; !stopping; {
		select {
		case <-c.saves.wake:
		case <-c.stop:
			stopping = true
		}
		c.enter()
		records, waiting := c.saves.records, c.saves.waiting
		c.saves.records, c.saves.waiting = nil, nil
		c.leave()
		var err error
		if len(records) > 0 {
			err = c.saves.db.Write(records)
		}
		if stopping {
			return
		}
		c.enter()
		if len(records) > 0 {
			c.saves.failure = err
		}
		if err != nil {
			c.warn("queries cannot be saved", slog.Any("error", err))
		}
		for _, done := range waiting {
			done(c.now, err)
		}
		c.leave()
	}
}

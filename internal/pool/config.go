package pool

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const maxWorkers, maxQueueJobs = 1024, 1 << 20

// Config is fixed for the life of a Pool. Its errors name the flags of `weir work`.
type Config struct {
	Workers  int
	Strategy Strategy
	Lanes    []Lane
	// Ageing is the wait that counts for one level of priority, with ByPriority.
	Ageing time.Duration
	// QueueJobs and QueueBytes bound what waits in each lane.
	QueueJobs, QueueBytes int
	// Timeout bounds each of a job's Attempts, and each check.
	Timeout  time.Duration
	Attempts int
	// CheckEvery is zero unless idle workers are sent checks. A worker then gets
	// no job until it has answered its first, for which it has StartTimeout.
	CheckEvery, StartTimeout time.Duration
}

// Lane reserves workers for one type of job, which no others serve.
type Lane struct {
	Type    string
	Workers int
}

// Check says what is out of range, or does not go together.
func (c Config) Check() error {
	const longest = 365 * 24 * time.Hour
	switch {
	case c.Workers < 1 || c.Workers > maxWorkers:
		return fmt.Errorf("--workers is %d; give from 1 to %d", c.Workers, maxWorkers)
	case !slices.Contains(Strategies, c.Strategy):
		return fmt.Errorf("--strategy is %.40q; give idle-first, cyclic, shortest-queue, lanes or priority", c.Strategy)
	case c.QueueJobs < 0 || c.QueueJobs > maxQueueJobs:
		return fmt.Errorf("--queue is %d; give from 0 to %d", c.QueueJobs, maxQueueJobs)
	case c.Attempts < 1:
		return fmt.Errorf("--attempts is %d; give 1 or more", c.Attempts)
	case c.CheckEvery < 0 || c.CheckEvery > longest:
		return fmt.Errorf("--check is %v; give a positive duration, of a year at most", c.CheckEvery)
	}
	durations := []time.Duration{c.Timeout, c.Ageing, c.StartTimeout}
	for i, flag := range []string{"timeout", "ageing", "start-timeout"} {
		if d := durations[i]; d <= 0 || d > longest {
			return fmt.Errorf("--%s is %v; give a positive duration, of a year at most", flag, d)
		}
	}
	return c.checkLanes()
}

func (c Config) checkLanes() error {
	switch {
	case c.Strategy == Lanes && len(c.Lanes) == 0:
		return errors.New("the strategy lanes needs a lane; add --lane TYPE=N")
	case c.Strategy != Lanes && len(c.Lanes) > 0:
		return fmt.Errorf("the strategy %s has no lanes; give --strategy lanes, or leave --lane out", c.Strategy)
	case len(c.Lanes) > maxKinds/2:
		return fmt.Errorf("there are %d lanes; give %d at most", len(c.Lanes), maxKinds/2)
	}
	reserved := 0
	for i, l := range c.Lanes {
		switch {
		case strings.TrimSpace(l.Type) == "" || l.Workers < 1 || l.Workers > maxWorkers:
			return fmt.Errorf("--lane is %s=%d; give a type and 1 or more workers, such as thumbnail=1", l.Type, l.Workers)
		case slices.ContainsFunc(c.Lanes[:i], func(other Lane) bool { return other.Type == l.Type }):
			return fmt.Errorf("the type %q has two lanes; give it one", l.Type)
		}
		reserved += l.Workers
	}
	if reserved > c.Workers {
		return fmt.Errorf("the lanes take %d workers, and there are %d; raise --workers", reserved, c.Workers)
	}
	return nil
}

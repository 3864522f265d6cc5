package pool

import (
	"strings"
	"time"
)

const (
	// maxKinds types are told apart, if their names have maxTypeBytes at most. So a report fits api.MaxReportBytes.
	maxKinds     = 64
	maxTypeBytes = 100
	// OtherTypes stands in a report for the types that are not told apart.
	OtherTypes = "(other)"

	// guessedService stands for a job's time until one has been measured.
	guessedService = 100 * time.Millisecond
	// An estimate follows the last learnOver jobs of its type, and the mix of types the last mixOver of all.
	learnOver, mixOver = 16, 1024
)

// kind is what is known of one type of job.
type kind struct {
	name string
	lane *lane
	// learned is 0 until a job is done. samples counts those that a warm worker did.
	learned time.Duration
	samples int
	// weight is its part of the recent arrivals.
	weight float64

	queued          int
	done, dropped   uint64
	waits, services histogram
}

// stats is what a pool counts and learns.
type stats struct {
	kinds  []*kind
	byType map[string]*kind
	other  *kind
	weight float64

	busy                     int
	taken, retries, restarts uint64
	outcomes                 [numOutcomes]uint64
	recent                   window
}

func (s *stats) addKind(name string, l *lane) *kind {
	k := &kind{name: strings.Clone(name), lane: l}
	s.kinds, s.byType[k.name] = append(s.kinds, k), k
	return k
}

func (p *Pool) kindOf(name string) *kind {
	common := p.lanes[len(p.lanes)-1]
	switch k := p.byType[name]; {
	case k != nil:
		return k
	case len(p.kinds) < maxKinds && len(name) <= maxTypeBytes && name != OtherTypes:
		return p.addKind(name, common)
	case p.other == nil:
		p.other = p.addKind(OtherTypes, common)
	}
	return p.other
}

func (s *stats) noteArrival(k *kind) {
	s.taken++
	s.recent.current().arrivals++
	k.weight++
	if s.weight++; s.weight > mixOver {
		s.weight /= 2
		for _, k := range s.kinds {
			k.weight /= 2
		}
	}
}

// noteService learns from a worker's first job only for want of another, as its time may include the worker's start.
func (s *stats) noteService(k *kind, took time.Duration, warm bool) {
	k.services.add(took)
	s.recent.current().addService(took)
	switch took = max(took, 1); {
	case warm:
		k.samples = min(k.samples+1, learnOver)
		k.learned += (took - k.learned) / time.Duration(k.samples)
	case k.samples == 0:
		k.learned = took
	}
}

func (s *stats) estimate(k *kind) time.Duration {
	if k.learned > 0 {
		return k.learned
	}
	if mean := s.meanService(); mean > 0 {
		return mean
	}
	return guessedService
}

// meanService is that of the present mix, or 0 if no job has been done.
func (s *stats) meanService() time.Duration {
	var sum, weight float64
	for _, k := range s.kinds {
		if k.learned > 0 {
			sum, weight = sum+k.weight*float64(k.learned), weight+k.weight
		}
	}
	if weight == 0 {
		return 0
	}
	return time.Duration(sum / weight)
}

//go:build linux

package crash

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// stream is the events on one subject, which are numbered from 0.
type stream struct {
	subject      string
	delivery     qos.Delivery
	confidential bool
	// computed is set for the results of a query.
	computed bool
	// owed counts the events that must arrive: those that were acknowledged, or the results of those.
	owed func() int
	// identify tells an event's number from its data, and whether the data is right for that number.
	identify func(data []byte) (id int, right bool)
}

// everyThird is the only filter that an account understands.
const everyThird = "value % 3 == 0"

// account holds what one subscriber has got against what it is owed. It is safe for concurrent use.
type account struct {
	name, subject string
	need          qos.Requirement
	// stride is the step between the numbers of the events that pass its filter.
	stride int

	mu          sync.Mutex
	entries     map[string]*entry
	longestWait time.Duration
}

// entry is an account's for one stream.
type entry struct {
	*stream
	arrived map[int]time.Time
	latest  time.Time
	// next is the first event that has not come, and owedSince the time at which that was first seen to be owed.
	next      int
	owedSince time.Time
	// lapsed is set while it is owed nothing.
	lapsed bool
}

// newAccount picks the streams that the subscriber may get.
func newAccount(name, pattern string, need qos.Requirement, streams []*stream, outsider bool) *account {
	a := &account{name: name, subject: pattern, need: need, stride: 1, entries: map[string]*entry{}}
	if strings.HasPrefix(need.Where, everyThird) {
		a.stride = 3
	}
	for _, s := range streams {
		if subject.Matches(pattern, s.subject) && s.delivery >= need.Delivery && (!outsider || !s.confidential) {
			a.entries[s.subject] = &entry{stream: s, arrived: map[int]time.Time{}}
		}
	}
	return a
}

// take fails for an event that is not for this subscriber, altered, doubled or out of order.
func (a *account) take(subject string, data []byte) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	e := a.entries[subject]
	if e == nil {
		return fmt.Errorf("it must get nothing on %s, and got %.200q", subject, data)
	}
	id, right := e.identify(data)
	first, doubled := e.arrived[id]
	switch {
	case !right:
		return fmt.Errorf("event %d of %s has the wrong data %.400q", id, subject, data)
	case doubled:
		return fmt.Errorf("event %d of %s is doubled: it first came at %s", id, subject, clock(first))
	case id%a.stride != 0:
		return fmt.Errorf("event %d of %s has passed the filter", id, subject)
	case a.need.Order == qos.BySource && id != e.next:
		return fmt.Errorf("event %d of %s came before %d", id, subject, e.next)
	}
	if e.latest = time.Now(); e.lapsed {
		e.next, e.lapsed = id, false
	}
	e.arrived[id] = e.latest
	for ; !e.arrived[e.next].IsZero(); e.next += a.stride {
		e.owedSince = time.Time{}
	}
	return nil
}

// lapse is for a subscription that has ended. The next one is owed each stream from the first event that it gets.
func (a *account) lapse() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.entries {
		e.lapsed, e.latest = true, time.Time{}
	}
}

// overdue names the first event of each stream that has been owed for so long. Time counts from the first call that finds it owed.
func (a *account) overdue(limit time.Duration) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.entries {
		owed := e.owed()
		if e.lapsed || e.next >= owed {
			continue
		}
		if e.owedSince.IsZero() {
			e.owedSince = time.Now()
		}
		waited := time.Since(e.owedSince)
		if a.longestWait = max(a.longestWait, waited); waited >= limit {
			err = errors.Join(err, fmt.Errorf("event %d of %s is lost: it has been owed since %s; of %d, %d have come, the latest at %s",
				e.next, e.subject, clock(e.owedSince), owed, len(e.arrived), clock(e.latest)))
		}
	}
	return err
}

func (a *account) heardAllSince(then time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, e := range a.entries {
		if e.latest.Before(then) {
			return false
		}
	}
	return len(a.entries) > 0
}

// counts gives the number of events that have come, by subject.
func (a *account) counts() map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := map[string]int{}
	for subject, e := range a.entries {
		counts[subject] = len(e.arrived)
	}
	return counts
}

package work

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// warnEvery is the least time between two warnings of one kind.
const warnEvery = 5 * time.Second

// throttle keeps a flood of warnings to a few lines, and counts the rest. It is safe for concurrent use.
type throttle struct {
	warn func(text string)

	mu    sync.Mutex
	kinds map[string]*held
	said  map[string]bool
}

func newThrottle(warn func(text string)) *throttle {
	return &throttle{warn: warn, kinds: map[string]*held{}, said: map[string]bool{}}
}

// once is for a hint, whose text is a constant.
func (t *throttle) once(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.said[text] {
		t.said[text] = true
		t.warn(text)
	}
}

type held struct {
	until  time.Time
	count  int
	latest string
}

func (t *throttle) add(kind, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.kinds[kind]; h != nil {
		h.count, h.latest = h.count+1, text
		return
	}
	t.kinds[kind] = &held{until: time.Now().Add(warnEvery)}
	t.warn(text)
}

// release sums up what has been held back for long enough, or with all set everything.
func (t *throttle) release(all bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, kind := range slices.Sorted(maps.Keys(t.kinds)) {
		switch h := t.kinds[kind]; {
		case !all && time.Now().Before(h.until):
		case h.count == 0:
			delete(t.kinds, kind)
		default:
			if h.count > 1 {
				h.latest += fmt.Sprintf(" (and %d more like it)", h.count-1)
			}
			t.warn(h.latest)
			*h = held{until: time.Now().Add(warnEvery)}
		}
	}
}

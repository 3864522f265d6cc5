package engine

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
)

// markEvery, and markAfter entries, space out the marks that cross a link.
const (
	markEvery = time.Second
	markAfter = 256
)

// noteMark takes a mark that a task has put out, behind items or alone.
func (e *Engine) noteMark(t *task, mark int64, behindItems bool) {
	if t.marks == stream.NoMarks {
		return
	}
	if t.mark, t.markWaits = mark, true; len(t.outs) == 0 || behindItems && t.last()%markAfter == 0 {
		e.flushMark(t)
	}
}

// tendMark ends a task's turn, so that a slow one's mark leaves in one frame with its item. It returns when to come again.
func (e *Engine) tendMark(t *task) time.Duration {
	if t.markWaits && e.now < t.markAt {
		return t.markAt
	}
	if t.markWaits {
		e.flushMark(t)
		e.touch(t, false)
	}
	return event.Never
}

func (e *Engine) flushMark(t *task) {
	t.markWaits, t.markAt = false, e.now+markEvery
	e.append(t, entry{mark: t.mark})
}

package main

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/internal/natsevent"
)

// printDelay is the longest that a line waits for others to share its write.
const printDelay = time.Millisecond

// eventPrinter prints one line for each event.
type eventPrinter struct {
	asJSON bool

	mu       sync.Mutex // the timer flushes from a goroutine of its own
	out      *bufio.Writer
	flushDue bool
	written  []func() // called once their lines have left out
}

func newEventPrinter(w io.Writer, asJSON bool) *eventPrinter {
	return &eventPrinter{asJSON: asJSON, out: bufio.NewWriterSize(w, 64<<10)}
}

// print calls written, unless that is nil, once the line has been written.
func (p *eventPrinter) print(subject string, e event.Event, written func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	line := p.out.AvailableBuffer()
	if p.asJSON {
		line = natsevent.AppendJSON(line, subject, e)
	} else {
		line = appendEventText(line, subject, e)
	}
	if _, err := p.out.Write(append(line, '\n')); err != nil {
		return fmt.Errorf("write to stdout: %w", err)
	}
	if written != nil {
		p.written = append(p.written, written)
	}
	if !p.flushDue {
		p.flushDue = true
		// The writer keeps its error for the next call.
		time.AfterFunc(printDelay, func() { _ = p.flush(nil) })
	}
	return nil
}

// flush writes what is left. It returns earlier, if that is an error, and else its own.
func (p *eventPrinter) flush(earlier error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flushDue = false
	if err := p.out.Flush(); err != nil {
		return cmp.Or(earlier, fmt.Errorf("write to stdout: %w", err))
	}
	for _, written := range p.written {
		written()
	}
	p.written = nil
	return earlier
}

func appendEventText(line []byte, subject string, e event.Event) []byte {
	line = fmt.Appendf(line, "%s  %s  ", printableTime(e.Time()), printable(subject))
	switch {
	case e.DataBase64:
		return base64.StdEncoding.AppendEncode(append(line, "base64:"...), e.Data())
	case natsevent.IsJSON(e):
		return natsevent.AppendCompact(line, e.Data())
	default:
		return append(line, printable(string(e.Data()))...)
	}
}

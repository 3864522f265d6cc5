package gateway

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// pieceBytes are written at a time, so that a slow client is not taken for a stalled one.
const pieceBytes = 32 << 10

// A write may take stallWait, or lastWordsWait once the stream has ended.
var stallWait, lastWordsWait = time.Minute, 250 * time.Millisecond

// eventStream writes server-sent events. It is not safe for concurrent use.
type eventStream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	frame   []byte

	mu   sync.Mutex // guards the deadline
	wait time.Duration
}

// beginStream starts the response. An error that the route returns from now on only ends it.
func (c *Call) beginStream() *eventStream {
	c.streaming = true
	c.W.Header().Set("Content-Type", "text/event-stream")
	c.W.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	c.W.WriteHeader(http.StatusOK)
	return &eventStream{w: c.W, control: http.NewResponseController(c.W), wait: stallWait}
}

// add takes data of one line. The kind and the id may be empty.
func (s *eventStream) add(kind, id string, data []byte) {
	if kind != "" {
		s.field("event", kind)
	}
	if id != "" {
		s.field("id", id)
	}
	s.frame = append(append(append(s.frame, "data: "...), data...), "\n\n"...)
}

func (s *eventStream) field(name, value string) {
	s.frame = append(append(append(append(s.frame, name...), ": "...), value...), '\n')
}

func (s *eventStream) comment(line string) { s.field("", line+"\n") }

func (s *eventStream) retry(after time.Duration) {
	s.field("retry", strconv.FormatInt(after.Milliseconds(), 10))
}

func (s *eventStream) flush() error {
	rest := s.frame
	if s.frame = s.frame[:0]; cap(s.frame) > 4*pieceBytes {
		s.frame = nil
	}
	for len(rest) > 0 {
		s.extend(stallWait)
		n, err := s.w.Write(rest[:min(len(rest), pieceBytes)])
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return s.control.Flush()
}

// extend gives the next write its time, which is at most that from now on.
func (s *eventStream) extend(most time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wait = min(s.wait, most)
	_ = s.control.SetWriteDeadline(time.Now().Add(s.wait)) // it fails only once the connection has
}

// hurryAfter keeps a stalled client from holding the stream once ctx has ended, until stop is called.
func (s *eventStream) hurryAfter(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	forget := context.AfterFunc(ctx, func() {
		s.extend(lastWordsWait)
		close(done)
	})
	return func() {
		if !forget() {
			<-done // the writer must not be used once its handler has returned
		}
	}
}

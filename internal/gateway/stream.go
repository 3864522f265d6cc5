package gateway

import (
	"net/http"
	"time"
)

// Stream writes server-sent events. It is not safe for concurrent use.
type Stream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	frame   []byte
}

// Stream begins the response. An error that the route returns from now on only ends it.
func (c *Call) Stream() *Stream {
	c.streaming = true
	c.W.Header().Set("Content-Type", "text/event-stream")
	c.W.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
	c.W.WriteHeader(http.StatusOK)
	return &Stream{w: c.W, control: http.NewResponseController(c.W)}
}

// Send writes an event whose data is one line. Its kind and id may be empty. It fails if the client takes nothing for a minute.
func (s *Stream) Send(kind, id string, data []byte) error {
	s.add(kind, id, data)
	return s.flush()
}

func (s *Stream) add(kind, id string, data []byte) {
	if kind != "" {
		s.frame = append(append(append(s.frame, "event: "...), kind...), '\n')
	}
	if id != "" {
		s.frame = append(append(append(s.frame, "id: "...), id...), '\n')
	}
	s.frame = append(append(append(s.frame, "data: "...), data...), "\n\n"...)
}

// flush writes in pieces, so that a slow client is not taken for a stalled one.
func (s *Stream) flush() error {
	const piece = 32 << 10
	rest := s.frame
	if s.frame = s.frame[:0]; cap(s.frame) > 4*piece {
		s.frame = nil
	}
	for len(rest) > 0 {
		_ = s.control.SetWriteDeadline(time.Now().Add(writeTimeout)) // every server's writer has one
		n, err := s.w.Write(rest[:min(len(rest), piece)])
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return s.control.Flush()
}

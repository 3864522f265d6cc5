package netem

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	defaultBufferBytes = 256 << 10
	mtuBytes           = 1500
	// tick is about the resolution of Go's timers. A fast link sends a tick's
	// worth of bytes as one packet, since it could not space them anyway.
	tick = time.Millisecond
	// windowBytes plays the part of TCP's receive window: it bounds what a
	// connection holds, beyond the link's own capacity, for a receiver that
	// does not read.
	windowBytes = 16 << 20
)

// Shape describes each direction of a link. Its zero value adds nothing.
type Shape struct {
	// Delay is one way. Each packet takes up to Jitter longer, but never
	// overtakes another.
	Delay, Jitter time.Duration
	// BitsPerSecond is the bottleneck's rate in TCP payload. Zero is unlimited.
	BitsPerSecond int64
	// BufferBytes is the bottleneck's FIFO, 256 KiB by default. While it is full
	// the link does not read, so bytes back up in the kernel's socket buffers.
	BufferBytes int
}

func (s Shape) check() error {
	if s.Delay < 0 || s.Jitter < 0 || s.BitsPerSecond < 0 || s.BufferBytes < 0 {
		return fmt.Errorf("the link's shape %+v has a negative value; give zero for none", s)
	}
	return nil
}

func (s Shape) bufferBytes() int {
	if s.BufferBytes > 0 {
		return s.BufferBytes
	}
	return defaultBufferBytes
}

func (s Shape) bytesIn(d time.Duration) int {
	return int(min(float64(s.BitsPerSecond)/8*d.Seconds(), 1<<30))
}

func (s Shape) packetBytes() int {
	if s.BitsPerSecond <= 0 {
		return readBytes
	}
	return max(mtuBytes, s.bytesIn(tick))
}

// sendTime is how long the bottleneck is busy with a packet.
func (s Shape) sendTime(bytes int) time.Duration {
	if s.BitsPerSecond <= 0 {
		return 0
	}
	return time.Duration(int64(bytes) * 8 * int64(time.Second) / s.BitsPerSecond)
}

func (s Shape) travelTime() time.Duration {
	if s.Jitter <= 0 {
		return s.Delay
	}
	return s.Delay + rand.N(s.Jitter)
}

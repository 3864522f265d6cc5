package link

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/window"
)

const (
	// maxHeldBytes bounds the events kept for sending another way. Compressed,
	// they may be many times the window.
	maxHeldBytes = 32 << 20
	// maxFrames bounds the frames that are remembered for their timing alone.
	maxFrames     = 1 << 16
	maxSpareLists = 16
	// A priority may overdraw the window by 1/overdraftShare, or by minOverdraftBytes.
	overdraftShare    = 8
	minOverdraftBytes = 2 << 10
)

// sentFrame is a frame that the peer has not acknowledged.
type sentFrame struct {
	number   uint64
	stamp    window.Stamp
	bytes    int // 0 if it only acknowledges
	priority int
	events   []event.Copy // those that it completes
}

// flight holds the frames on their way.
type flight struct {
	frames     []sentFrame
	byPriority [qmPriority + 1]int
	heldBytes  int
	// spare holds the emptied lists of acknowledged frames, for use again.
	spare  [][]event.Copy
	events *event.Pool
	// waitingSince is the later of the last acknowledgement and the first frame after it.
	waitingSince time.Duration
	confirmed    time.Duration
}

func (f *flight) add(frame sentFrame) {
	if frame.bytes == 0 && len(f.frames) >= maxFrames {
		return
	}
	f.frames = append(f.frames, frame)
	f.byPriority[frame.priority] += frame.bytes
	for _, c := range frame.events {
		f.heldBytes += c.Size()
	}
}

// spareList is empty, and may be nil.
func (f *flight) spareList() (list []event.Copy) {
	if last := len(f.spare) - 1; last >= 0 {
		list, f.spare[last], f.spare = f.spare[last], nil, f.spare[:last]
	}
	return list
}

// ack forgets the frames up to a number. The sample has their bytes, and that
// frame's stamp if it was still known.
func (f *flight) ack(now time.Duration, number, sent uint64) (s window.Sample, known bool, err error) {
	if number > sent {
		return s, false, fmt.Errorf("frame %d is acknowledged, but only %d were sent", number, sent)
	}
	n := 0
	for ; n < len(f.frames) && f.frames[n].number <= number; n++ {
		frame := &f.frames[n]
		if s.Bytes == 0 {
			s.FirstAt = frame.stamp.At
		}
		s.Bytes += frame.bytes
		f.byPriority[frame.priority] -= frame.bytes
		for _, c := range frame.events {
			f.heldBytes -= c.Size()
			f.events.Done(c.Event)
		}
		s.Stamp, known = frame.stamp, true
		if clear(frame.events); frame.events != nil && len(f.spare) < maxSpareLists {
			f.spare = append(f.spare, frame.events[:0])
		}
		*frame = sentFrame{}
	}
	f.frames = f.frames[n:]
	if known {
		f.waitingSince, f.confirmed = now, s.At
	}
	return s, known, nil
}

// mayOverdraw reports whether a priority may ignore a window that lower ones have filled.
func (f *flight) mayOverdraw(priority, windowBytes int) bool {
	lower, rest := 0, 0
	for p, bytes := range f.byPriority {
		if p < priority {
			lower += bytes
		} else if p == priority || p != qmPriority {
			rest += bytes
		}
	}
	// QMEvents do not use up an alarm's overdraft, nor keep it out.
	if priority != qmPriority {
		lower += f.byPriority[qmPriority]
	}
	return lower > 0 && rest < max(windowBytes/overdraftShare, minOverdraftBytes)
}

func (f *flight) recall(match func(event.Copy) bool) []event.Copy {
	var out []event.Copy
	for i := range f.frames {
		f.frames[i].events = slices.DeleteFunc(f.frames[i].events, func(c event.Copy) bool {
			if !match(c) {
				return false
			}
			out = append(out, c)
			f.heldBytes -= c.Size()
			return true
		})
	}
	return out
}

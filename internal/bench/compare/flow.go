//go:build linux

package main

import (
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/internal/load"
)

const (
	probeEvery = 200 * time.Millisecond
	// paceTick is the least that a publisher sleeps, and about what Go's timers resolve.
	paceTick = time.Millisecond
	// longestNap lets a slow publisher notice the end of its trial.
	longestNap = 100 * time.Millisecond
	// mostAtOnce bounds what a publisher that was held up makes good with one write.
	mostAtOnce = 256
)

// flow is a channel with its two clients.
type flow struct {
	channel
	sink
	client publisher
	events *events
	burst  int // events that go together
	sent   atomic.Int64
	meter  *load.Meter // nil unless each event is timed
}

// openFlow returns once a probe has gone from end to end.
func (t *trial) openFlow(b brokers, c channel, timed bool) (f *flow, err error) {
	f = &flow{channel: c, events: newEvents(c.Stream), burst: 1}
	if timed {
		f.meter = new(load.Meter)
		f.inspect = func(_, payload []byte, _ int) {
			if n, ok := idOf(payload); ok {
				f.meter.Arrive(n, time.Now())
			}
		}
	}
	if f.client, err = b.connect(c, &f.sink); err != nil {
		return nil, err
	}
	return f, t.probe(&f.sink, f.client, f.events)
}

// fates lists a timed flow's events so far.
func (f *flow) fates(start time.Time) (all []alarm) {
	for _, fate := range f.meter.Fates() {
		a := alarm{At: figure(fate.Sent.Sub(start).Seconds()), MS: never}
		if !fate.Arrived.IsZero() {
			a.MS = milliseconds(fate.Arrived.Sub(fate.Sent))
		}
		all = append(all, a)
	}
	return all
}

func (t *trial) probe(to *sink, client publisher, like *events) error {
	return t.sendUntilArrival(to, func(n int) error {
		client.publish(like.probe(n))
		return client.flush()
	})
}

// sendUntilArrival then lets the rest land.
func (t *trial) sendUntilArrival(to *sink, send func(n int) error) error {
	n := 0
	err := t.await("a first message to cross the link", probeEvery, func() (bool, error) {
		if n++; to.arrived.Load() > 0 {
			return true, nil
		}
		return false, send(n)
	})
	if err != nil {
		return err
	}
	return t.sleep(t.link.Delay)
}

// play publishes in the background for a period. A broker that refuses or
// hangs up on its publisher shows as less offered and less delivered.
func (t *trial) play(f *flow, p load.Period) {
	var over atomic.Bool
	t.atEnd(func() { over.Store(true) })
	t.running.Go(func() { _ = f.publish(p, over.Load) })
}

func (f *flow) publish(p load.Period, stopped func() bool) error {
	return pace(p, f.PerSecond/float64(f.burst), stopped, func(bursts int) error {
		for range bursts * f.burst {
			if f.meter != nil {
				f.meter.Send(time.Now())
			}
			f.client.publish(f.events.next())
		}
		f.sent.Add(int64(bursts * f.burst))
		return f.client.flush()
	})
}

// pace calls send with the number of events that have fallen due, so that a late wake-up does not lower the rate.
func pace(p load.Period, perSecond float64, stopped func() bool, send func(count int) error) error {
	for sent := 0; !stopped(); {
		now := time.Now()
		if !now.Before(p.To) {
			break
		}
		if wait := p.From.Add(seconds(float64(sent) / perSecond)).Sub(now); wait > 0 {
			time.Sleep(min(max(wait, paceTick), longestNap))
			continue
		}
		count := min(max(int(now.Sub(p.From).Seconds()*perSecond)+1-sent, 1), mostAtOnce)
		if err := send(count); err != nil {
			return err
		}
		sent += count
	}
	return nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func milliseconds(d time.Duration) figure { return figure(d.Seconds() * 1000) }

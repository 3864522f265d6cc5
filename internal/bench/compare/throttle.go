//go:build linux

package main

import (
	"time"

	"github.com/weir-mesh/weir/internal/netem"
)

const (
	// throttledShare of the link is what a hand-tuned publisher uses. The rest works off the queue after a hiccup.
	throttledShare = 0.95
	// rehearsalShare of the link leaves no queue, whatever the protocol adds.
	rehearsalShare = 0.8
	rehearsal      = 1500 * time.Millisecond
	// framingBytes is about what each protocol adds to an event's subject, attributes and data, with the id's digits.
	framingBytes = 25
)

func (c channel) eventBytes() float64 {
	return float64(framingBytes + len(c.Subject) + newEvents(c.Stream).fixedBytes + c.Bytes)
}

// bulkCapacity is how many bulk events of a size fit on a link in a second, beside the alarms.
func bulkCapacity(link netem.Shape, eventBytes float64) float64 {
	alarms := alarmChannel(plant, link)
	return (float64(link.BitsPerSecond)/8 - alarms.PerSecond*alarms.eventBytes()) / eventBytes
}

// throttled is true of the hand-tuned peers whose brokers cannot hold bulk back, so that its publisher must.
func (s system) throttled() bool { return s.isTuned() && s.product != mosquitto }

// throttle tunes a publisher as an engineer would. It sends in bursts, so that the link
// can compress their attributes, and a burst delays an alarm by at most a quarter of the
// link's delay. A rehearsal shows what an event then costs, which gives the rate.
func (t *trial) throttle(f *flow) error {
	uncompressed := bulkCapacity(t.link, f.eventBytes())
	f.burst, f.PerSecond = max(int(uncompressed*t.link.Delay.Seconds()/4), 1), rehearsalShare*uncompressed
	f.arrived.Store(0)
	before := t.network.carried()[f.from]
	if err := f.publish(lasting(rehearsal), func() bool { return t.ctx.Err() != nil }); err != nil {
		return err
	}
	arrived, _, err := t.awaitArrivals(&f.sink, f.sent.Load())
	bytes := max(float64(t.network.carried()[f.from]-before)/float64(max(arrived, 1)), float64(f.Bytes))
	f.PerSecond = throttledShare * bulkCapacity(t.link, bytes)
	return err
}

package load

import (
	"fmt"
	"math"
	"time"
)

// Alarms is a gas detector's stream of 64-byte events at priority 9.
func Alarms(subject string, perSecond float64) Stream {
	return Stream{Subject: subject, Priority: 9, PerSecond: perSecond, Bytes: 64, JSON: func(n int) string {
		return fmt.Sprintf(`{"gas":"H2S","value":%.1f,"unit":"ppm"}`, 18+4*math.Sin(float64(n)/40))
	}}
}

// Bulk is a stream of incompressible 1 KiB events at priority 1, valid for 2 s,
// whose data alone comes to bitsPerSecond.
func Bulk(subject string, bitsPerSecond int64) Stream {
	const bytes = 1024
	return Stream{Subject: subject, Priority: 1, Validity: 2 * time.Second, PerSecond: float64(bitsPerSecond) / 8 / bytes, Bytes: bytes}
}

// Goodput is the rate, in bits a second, at which event data arrived in p.
func (f *Flow) Goodput(p Period) float64 {
	count, _ := f.Arrivals(p)
	return 8 * float64(count) * float64(f.stream.Bytes) / p.Seconds()
}

// Offered is the rate, in bits a second, at which event data was published in p.
func (f *Flow) Offered(p Period) float64 {
	return 8 * float64(f.Report(p).Sent) * float64(f.stream.Bytes) / p.Seconds()
}

package event

import (
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// Wire writes the profile into out as links and stores hold it, and returns out.
func (p *Profile) Wire(out *wire.Profile) *wire.Profile {
	*out = wire.Profile{
		Instance: p.Instance, Via: p.Via, Priority: uint32(p.Priority), Supersede: p.Supersede, Marker: p.Marker,
		MaxLatencyUs: BudgetMicros(p.MaxLatency), ValidityUs: BudgetMicros(p.Validity),
		Demotion: uint32(p.Demotion), Twice: p.Twice, Excess: p.Excess,
		Kept: p.Kept, Backlog: p.Backlog, Evictable: p.Evictable, Group: p.Group,
	}
	return out
}

// BudgetMicros never rounds a budget down to none.
func BudgetMicros(d time.Duration) uint64 {
	if d == 0 {
		return 0
	}
	return max(wire.Micros(d), 1)
}

// ProfileOf undoes Wire. It checks nothing.
func ProfileOf(p *wire.Profile) Profile {
	return Profile{
		Instance: p.GetInstance(), Via: p.GetVia(), Priority: int(p.GetPriority()), Supersede: p.GetSupersede(), Marker: p.GetMarker(),
		MaxLatency: wire.Duration(p.GetMaxLatencyUs()), Validity: wire.Duration(p.GetValidityUs()),
		Demotion: int(p.GetDemotion()), Twice: p.GetTwice(), Excess: p.GetExcess(),
		Kept: p.GetKept(), Backlog: p.GetBacklog(), Evictable: p.GetEvictable(), Group: p.GetGroup(),
	}
}

// TraceOf is nil for nil.
func TraceOf(in *wire.Trace) *Trace {
	if in == nil {
		return nil
	}
	t := new(Trace)
	copy(t.TraceID[:], in.TraceId)
	copy(t.SpanID[:], in.SpanId)
	return t
}

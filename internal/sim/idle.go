package sim

import (
	"context"
	"time"
)

// Idle is what a mesh sends when it has nothing to do.
type Idle struct {
	For Seconds `json:"for_s"`
	// Busiest is the link that carried most in one direction: first that one, and then the other.
	Busiest [2]Rate `json:"busiest_link"`
	// MeanBPS is over all links and both directions.
	MeanBPS Figure `json:"mean_link_bps"`
	// These are what the mean node sends for each job, in bits a second.
	MapBPS           Figure `json:"mean_node_map_bps"`
	OverlayBPS       Figure `json:"mean_node_overlay_bps"`
	SubscriptionsBPS Figure `json:"mean_node_subscriptions_bps"`
}

// Rate is what a link carried one way, in bits a second.
type Rate struct {
	From string `json:"from"`
	To   string `json:"to"`
	// BPS counts what link.Counts does. WithHeadersBPS adds one TCP/IP header to each message.
	BPS            Figure `json:"bps"`
	WithHeadersBPS Figure `json:"with_headers_bps"`
}

// Idle lets some time pass, which must be more than none, and measures it.
func (m *Mesh) Idle(ctx context.Context, d time.Duration) (Idle, error) {
	before, _ := meanAndMax(m.Nodes())
	for _, c := range m.cables {
		c.sent = [2]carried{}
	}
	if err := m.Wait(ctx, d); err != nil {
		return Idle{}, err
	}
	after, _ := meanAndMax(m.Nodes())
	bps := func(bytes Figure) Figure { return 8 * bytes / Figure(d.Seconds()) }
	idle := Idle{
		For:              Seconds(d),
		MapBPS:           bps(after.Map.SentBytes - before.Map.SentBytes),
		OverlayBPS:       bps(after.Overlay.SentBytes - before.Overlay.SentBytes),
		SubscriptionsBPS: bps(after.Subscriptions.SentBytes - before.Subscriptions.SentBytes),
	}
	for _, c := range m.cables {
		rate := func(side int) Rate {
			s := c.sent[side]
			return Rate{c.ends[side].name, c.ends[1-side].name, bps(Figure(s.bytes)), bps(Figure(s.bytes + headerBytes*s.messages))}
		}
		for side := range c.ends {
			r := rate(side)
			if idle.MeanBPS += r.BPS / Figure(2*len(m.cables)); r.BPS > idle.Busiest[0].BPS || idle.Busiest[0].From == "" {
				idle.Busiest = [2]Rate{r, rate(1 - side)}
			}
		}
	}
	return idle, nil
}

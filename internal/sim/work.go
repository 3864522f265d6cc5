package sim

import "time"

// Work is what a node has done since the start.
type Work struct {
	// Busy is by Options.Stopwatch. It runs from a call of the node's core until another node or the clock has its
	// turn, so it takes in the node's simulated sockets. Spells counts those times, each of which holds one reading of the stopwatch.
	Busy   time.Duration
	Spells uint64
	// Messages and Bytes are those that it has sent and received on its links.
	Messages, Bytes uint64
}

// Work is in the topology's order.
func (m *Mesh) Work() []Work {
	work := make([]Work, len(m.nodes))
	for i, n := range m.nodes {
		work[i] = n.done
	}
	return work
}

func (w *Work) carry(bytes int) {
	w.Messages++
	w.Bytes += uint64(bytes + framingBytes)
}

// charge puts the real time from now on down to a node, or with nil to none.
func (m *Mesh) charge(n *node) {
	if m.options.Stopwatch == nil || m.charged == n {
		return
	}
	now := m.options.Stopwatch()
	if m.charged != nil {
		m.charged.done.Busy += now - m.chargedAt
		m.charged.done.Spells++
	}
	m.charged, m.chargedAt = n, now
}

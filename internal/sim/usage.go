package sim

import "github.com/weir-mesh/weir/internal/api"

// Usage is what one job costs a node: what it holds now, and what it has sent since it started.
type Usage struct {
	Entries      Figure `json:"entries"`
	StateBytes   Figure `json:"state_bytes"`
	SentMessages Figure `json:"sent_messages"`
	SentBytes    Figure `json:"sent_bytes"`
}

// Control splits a node's state and control traffic by job.
type Control struct {
	Map           Usage `json:"map"`
	Overlay       Usage `json:"overlay"`
	Subscriptions Usage `json:"subscriptions"`
}

func controlOf(c api.Control) Control {
	usage := func(u api.Usage) Usage {
		return Usage{Figure(u.Entries), Figure(u.StateBytes), Figure(u.SentMessages), Figure(u.SentBytes)}
	}
	return Control{usage(c.Map), usage(c.Overlay), usage(c.Subscriptions)}
}

func (c *Control) figures() (all []*Figure) {
	for _, u := range []*Usage{&c.Map, &c.Overlay, &c.Subscriptions} {
		all = append(all, &u.Entries, &u.StateBytes, &u.SentMessages, &u.SentBytes)
	}
	return all
}

// Node describes one that runs.
type Node struct {
	Name string `json:"node"`
	// PositionMS is nil until it has one.
	PositionMS *[3]Figure `json:"position_ms"`
	// Neighbours are those in the overlay.
	Neighbours []string `json:"neighbours"`
	Control
}

// Nodes are in the topology's order.
func (m *Mesh) Nodes() []Node {
	var nodes []Node
	for _, n := range m.running() {
		out := Node{Name: n.name, PositionMS: n.position(), Neighbours: []string{}, Control: controlOf(n.core.Control())}
		if overlay := n.core.Status(n.enter()).Overlay; overlay != nil {
			for _, neighbour := range overlay.Neighbours {
				out.Neighbours = append(out.Neighbours, neighbour.Node)
			}
		}
		nodes = append(nodes, out)
	}
	return nodes
}

func (n *node) position() *[3]Figure {
	if n.core == nil {
		return n.stoppedAt
	}
	site, ok := n.core.Site()
	if !ok {
		return nil
	}
	return &[3]Figure{milliseconds(site.Position[0]), milliseconds(site.Position[1]), milliseconds(site.Position[2])}
}

func meanAndMax(nodes []Node) (mean, most Control) {
	means, mosts := mean.figures(), most.figures()
	for _, n := range nodes {
		for i, f := range n.figures() {
			*means[i] += *f / Figure(len(nodes))
			*mosts[i] = max(*mosts[i], *f)
		}
	}
	return mean, most
}

package mesh

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// An answer has so much room for its links, its queries and its subjects. An entry takes entryBytes beyond its content.
	censusLinkBytes    = 4 << 10
	censusQueryBytes   = 3 << 10
	censusSubjectBytes = 8 << 10
	entryBytes         = 3
	maxCensusBytes     = 16 << 10
	// With its envelope a part fits the shortest piece, so it holds up an alarm no longer than an event does.
	censusPartBytes = 400
	// A node answers twenty times a second.
	answerCost = time.Second / 20
)

func (n *Node) answerCensus(to *member, path []string, note *wire.CensusNote) {
	if !n.census.answers.spend(n.now, answerCost, time.Second) {
		n.control.dropped[lostCrowded]++
		return
	}
	text, compressed := wire.Bytes(n.describe(to.name(), note.Question)), false
	if n.config.Compress {
		if shrunk := new(link.Compressor).Shrink(text, 0); shrunk != nil {
			text, compressed = shrunk, true
		}
	}
	parts := slices.Collect(slices.Chunk(text, censusPartBytes))
	for i, part := range parts {
		n.sendAside(to, path, &wire.CensusNote{Number: note.Number, Part: part, Index: uint32(i), Parts: uint32(len(parts)), Compressed: compressed})
	}
}

// describe is this node as another, or itself, may see it.
func (n *Node) describe(asker string, q *wire.CensusQuestion) *wire.Census {
	c := &wire.Census{UptimeMs: uint64((n.now-n.started)/time.Millisecond) + 1}
	for _, count := range n.tally.dropped {
		c.Dropped += count
	}
	room := censusLinkBytes
	for _, p := range n.neighbours {
		l := n.describeLink(p)
		if room -= l.SizeVT() + entryBytes; room < 0 {
			break
		}
		c.Links = append(c.Links, l)
	}
	if hosting := n.describeHosting(asker); hashOfHosting(hosting) != q.Hosting {
		c.Hosting = hosting
	}
	if q.Subjects {
		c.Subjects = n.activity.list(n.now, n.groupsOf(asker), censusSubjectBytes)
	}
	return c
}

func (n *Node) describeLink(p *peer) *wire.Census_Link {
	s := n.linkStatus(p)
	l := &wire.Census_Link{Peer: s.Peer, DelayUs: uint64(s.DelayMS * 1000), SentBytes: s.SentBytes, SentEvents: s.SentEvents}
	if s.BandwidthKnown {
		l.BitsPerSecond = s.BitsPerSecond
	}
	for _, q := range s.Queues {
		l.Queues = append(l.Queues, &wire.Census_Queue{Priority: uint32(q.Priority), Events: uint32(q.Events), Bytes: uint32(q.Bytes), OldestMs: uint32(q.OldestMS)})
	}
	return l
}

func (n *Node) describeHosting(asker string) *wire.Census_Hosting {
	h := new(wire.Census_Hosting)
	if n.engine == nil {
		return h
	}
	h.Operators = uint32(n.engine.Status().Operators)
	room := censusQueryBytes
	for _, hosted := range n.engine.Hosted(asker) {
		q := &wire.Census_Query{Name: hosted.Name, Operators: hosted.Operators, Reads: hosted.Reads, Writes: hosted.Writes}
		if size := q.SizeVT() + entryBytes; size <= room {
			h.Queries, room = append(h.Queries, q), room-size
		}
	}
	return h
}

// hashOfHosting is 0 for none, which most nodes then need not mention.
func hashOfHosting(h *wire.Census_Hosting) uint64 {
	if h.SizeVT() == 0 {
		return 0
	}
	return xxhash.Sum64(wire.Bytes(h))
}

package mesh

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// standAsideFor is how long the newer of two nodes with one name stays off the mesh.
const standAsideFor = time.Minute

// clash is the state of a dispute over our name.
type clash struct {
	displaces  uint64
	rounds     int
	err        error
	asideUntil time.Duration
}

// receiveOwnName handles a record that bears our name. One that outranks ours
// is left from an earlier run, or comes from a twin. We overrule it either
// way. Only a twin can answer in kind, and then the newer of the two gives way.
//
// A record's uptime is short by its time on the way, so neither may find the
// other older. Past two rounds the instances decide.
func (n *Node) receiveOwnName(r *wire.Record) {
	self := n.self.life
	if r.Life.Instance == self.Instance || compareLives(r.Life, self) < 0 || n.now < n.clash.asideUntil {
		return
	}
	if r.Displaces == self.Instance {
		older := r.UptimeMs > uint64((n.now - n.started).Milliseconds())
		if older || n.clash.rounds >= 2 && r.Life.Instance > self.Instance {
			n.standAside()
			return
		}
		n.clash.rounds++
		n.config.Log.Error("name clash", "error", nameTaken(n.name(), "a newer node elsewhere in the mesh has it too"))
	} else {
		n.clash.rounds = 0
	}
	n.SpreadInterest(n.now) // the signature must cover all that is sent as a whole
	n.clash.displaces = r.Life.Instance
	n.self.life = &wire.Life{Name: self.Name, Generation: r.Life.Generation + 1, Instance: self.Instance}
	n.publishCard() // a twin may be anywhere
	n.flood(nil, n.self.wholeInterest())
	n.restartWave()
}

func (n *Node) standAside() {
	n.clash = clash{
		err:        nameTaken(n.name(), "another node in the mesh had it first, so this one has closed its links, and will try again in a minute"),
		asideUntil: n.now + standAsideFor,
	}
	n.config.Log.Error("name clash", "error", n.clash.err)
	for _, c := range slices.Clone(n.conns) {
		n.hangUp(c, wire.Close_CAUSE_ERROR, n.clash.err)
	}
}

package sim

import "github.com/weir-mesh/weir/internal/sim/script"

// Publish starts a publisher, and does not wait for it.
func (m *Mesh) Publish(a script.Publish) { m.publish(a) }

// Subscribe makes a subscription, and does not wait for it to be known.
func (m *Mesh) Subscribe(a script.Subscribe) { m.subscribe(a) }

package mqtt

import (
	"crypto/rand"

	"github.com/weir-mesh/weir/internal/wire"
)

// Restored changes the records of a backup to be written. The QoS 2 publishes that awaited their PUBREL have
// long had it, so each session gets a new nonce: or a new message with the same packet id could pass for a repeat.
func Restored(saved []Record) {
	for i, record := range saved {
		if r := new(wire.MqttRecord); r.UnmarshalVT(record.Value) == nil && r.GetSession() != nil {
			_, _ = rand.Read(r.GetSession().Nonce) // it never fails
			saved[i].Value = wire.Bytes(r)
		}
	}
}

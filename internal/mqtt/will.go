package mqtt

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/wire"
)

// orphansWait gives the links time to come up before the wills of the last run are published.
const orphansWait = 5 * time.Second

// will is on disk from before its client's CONNACK until it is published or withdrawn.
type will struct {
	packet.Message
	server *Server
	from   clientKey
	// key is that of its record.
	key string
}

func (s *Server) keepWill(from clientKey, m packet.Message, saved func(error)) *will {
	w := &will{Message: m, server: s, from: from, key: fmt.Sprintf("will/%016x", s.config.Rand.Uint64())}
	s.save(w.key, func() *wire.MqttRecord {
		return &wire.MqttRecord{Kind: &wire.MqttRecord_Will{Will: &wire.MqttWill{
			User: from.user, ClientId: from.id, Topic: m.Topic, Payload: m.Payload, Qos: uint32(m.QoS), Retain: m.Retain,
		}}}
	}, saved)
	return w
}

func (w *will) forget() { w.server.save(w.key, noRecord, func(error) {}) }

func (w *will) publish() {
	s, writes := w.server, 1
	written := func(error) {
		if writes--; writes == 0 {
			w.forget()
		}
	}
	defer written(nil)
	p := publishing{Message: w.Message, from: w.from, user: s.host.User(w.from.user), will: true, hold: func() func(error) {
		writes++
		return written
	}}
	if s.config.Store == nil {
		p.QoS = 0 // nobody is there to send it again
	}
	if p.user != nil {
		s.publish(p)
	}
}

// publishOrphans comes before anything that the client publishes on its return.
func (s *Server) publishOrphans(key clientKey) {
	wills := s.orphans[key]
	delete(s.orphans, key)
	for _, w := range wills {
		w.publish()
	}
}

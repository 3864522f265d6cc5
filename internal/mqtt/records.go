package mqtt

import (
	"maps"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/retained"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// Record is a key and a wire.MqttRecord. With no Value it removes the key.
type Record struct {
	Key   string
	Value []byte
}

// source gives a record as it is when it is written, or nil.
type source func() *wire.MqttRecord

func noRecord() *wire.MqttRecord { return nil }

// records gathers changes during one write for the next.
type records struct {
	changed map[string]source
	waiting []func(error)
}

// save calls done, which may be nil, once the record is on disk or cannot be put there.
func (s *Server) save(key string, from source, done func(error)) {
	if s.config.Store == nil {
		if done != nil {
			done(nil)
		}
		return
	}
	if s.records.changed[key] = from; done == nil {
		return
	}
	if s.records.waiting = append(s.records.waiting, done); len(s.records.waiting) == 1 {
		s.host.Save()
	}
}

// Changes returns what to write, all or none, and what to call in a turn after
// that. It should be called when the Host is asked to Save, and about once a second.
func (s *Server) Changes() (changes []Record, written func(error)) {
	taken := s.records
	s.records = records{changed: map[string]source{}}
	for key, from := range taken.changed {
		change := Record{Key: key}
		if record := from(); record != nil {
			change.Value = wire.Bytes(record)
		}
		changes = append(changes, change)
	}
	return changes, func(err error) {
		if err != nil {
			maps.Copy(taken.changed, s.records.changed)
			s.records.changed = taken.changed
		}
		for _, done := range taken.waiting {
			done(err)
		}
	}
}

// save does nothing for a session that is not persistent. Done may be nil.
func (ses *session) save(done func(error)) {
	if s := ses.server; ses.persistent {
		s.save("session/"+ses.user+"/"+ses.id, func() *wire.MqttRecord { return s.sessions[ses.clientKey].record() }, done)
	} else if done != nil {
		done(nil)
	}
}

func (ses *session) record() *wire.MqttRecord {
	if ses == nil || !ses.persistent {
		return nil
	}
	r := &wire.MqttSession{User: ses.user, ClientId: ses.id, Nonce: ses.nonce, LastPacketId: uint32(ses.flights.lastID)}
	for _, f := range ses.filters {
		r.Filters = append(r.Filters, &wire.MqttSession_Filter{Filter: f.text, Qos: uint32(f.qos), Names: f.names()})
	}
	for _, f := range ses.flights.inOrder() {
		if f.qos == 2 {
			r.Flights = append(r.Flights, &wire.MqttSession_Flight{PacketId: uint32(f.id), Receipt: f.receipt, Retained: f.retained, Received: f.received})
		}
	}
	return &wire.MqttRecord{Kind: &wire.MqttRecord_Session{Session: r}}
}

func (s *Server) saveRetained(name string, done func(error)) {
	s.save("retained/"+name, func() *wire.MqttRecord {
		m := s.retained.Own(name)
		if m == nil {
			return nil
		}
		r := m.Encode(s.host.Now())
		r.SavedUnixUs = s.host.Wall().UnixMicro()
		return &wire.MqttRecord{Kind: &wire.MqttRecord_Retained{Retained: r}}
	}, done)
}

func (s *Server) restore(saved []Record) (unreadable []string) {
	for _, record := range saved {
		r := new(wire.MqttRecord)
		ok := r.UnmarshalVT(record.Value) == nil
		switch w := r.GetWill(); {
		case ok && r.GetSession() != nil:
			s.restoreSession(r.GetSession())
		case ok && r.GetRetained() != nil && subject.CheckLiteral(r.GetRetained().Subject) == nil:
			s.restoreRetained(r.GetRetained())
		case ok && w != nil:
			from, m := clientKey{w.User, w.ClientId}, packet.Message{Topic: w.Topic, Payload: w.Payload, QoS: byte(min(w.Qos, 2)), Retain: w.Retain}
			s.orphans[from] = append(s.orphans[from], &will{Message: m, server: s, from: from, key: record.Key})
		default:
			unreadable = append(unreadable, record.Key)
		}
	}
	clear(s.records.changed)
	return unreadable
}

func (s *Server) restoreSession(r *wire.MqttSession) {
	ses := s.newSession(clientKey{r.User, r.ClientId}, true)
	ses.nonce, ses.flights.lastID = r.Nonce, uint16(r.LastPacketId)
	for _, saved := range r.Filters {
		patterns, _ := packet.Patterns(saved.Filter) // none if it is bad
		f := &filter{session: ses, text: saved.Filter, qos: byte(min(saved.Qos, 2)), stored: true}
		for i := range min(len(patterns), len(saved.Names)) {
			ses.filters[f.text] = f.addPart(patterns[i], saved.Names[i]).filter
		}
	}
	for _, f := range r.Flights {
		ses.flights.add(&flight{cargo: cargo{f.Receipt, f.Retained}, id: uint16(f.PacketId), qos: 2, received: f.Received})
	}
}

// restoreRetained goes by the time of day. If that has gone backwards, a message with a validity has expired.
func (s *Server) restoreRetained(r *wire.Retained) {
	off := s.host.Wall().Sub(time.UnixMicro(r.SavedUnixUs))
	m := retained.Decode(r, s.host.Now()-max(off, 0))
	if r.ValidForUs > 0 && off < 0 || m.Group != "" && !group.Member(s.mesh.Groups(), m.Group) {
		m.Payload = nil
	}
	s.retained.Set(m)
}

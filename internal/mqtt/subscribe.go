package mqtt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/retained"
)

// window is how many events of one priority or higher a subscription may have on their way. It
// is small, since what has been written to a device can no longer be overtaken by an alarm.
const window = 64

// filter is a topic filter of a session's. At QoS 1 and 2 its parts are durable.
type filter struct {
	session *session
	text    string
	qos     byte
	parts   []*part
	// stored is set once it is known to be on disk as it is.
	stored bool
}

// part is a subscription in the mesh, to one of a filter's patterns.
type part struct {
	*filter
	pattern, name string
	// id and want are set while it has a client.
	id   uint64
	want *retained.Want
}

func (f *filter) names() []string {
	names := make([]string, len(f.parts))
	for i, p := range f.parts {
		names[i] = p.name
	}
	return names
}

func (f *filter) addPart(pattern, name string) *part {
	s, p := f.session.server, &part{filter: f, pattern: pattern, name: name}
	f.parts, s.names[name] = append(f.parts, p), struct{}{}
	s.partsOf[f.session.user]++
	return p
}

func (f *filter) remove() {
	s := f.session.server
	for _, p := range f.parts {
		if p.close(); f.qos > 0 {
			s.mesh.Discard(s.host.Now(), p.name)
		}
		delete(s.names, p.name)
		s.partsOf[f.session.user]--
	}
	delete(f.session.filters, f.text)
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// newName is for `weir why`: mqtt-ID for a client's first subscription, and mqtt-ID-2 for its second.
func (ses *session) newName() string {
	const maxIDBytes, tries = 44, 8
	s, base := ses.server, "mqtt-"+clip(notInName.ReplaceAllString(ses.id, "_"), maxIDBytes)
	for try := 0; ; try++ {
		name := base
		if ses.lastSuffix++; try >= tries {
			name += "-" + strconv.FormatUint(s.config.Rand.Uint64(), 36)
		} else if ses.lastSuffix > 1 {
			name += "-" + strconv.Itoa(ses.lastSuffix)
		}
		if _, taken := s.names[name]; !taken && !s.mesh.HasName(name) {
			return name
		}
	}
}

// open gives the part its client. The processed receipts are acknowledged first.
func (p *part) open(processed []string) (err error) {
	s := p.session.server
	sub := mesh.Subscription{Subject: p.pattern, Private: true, Name: p.name, Device: true}
	if p.qos == 0 {
		if s.mesh.HasName(p.name) { // a NATS client took it meanwhile
			delete(s.names, p.name)
			p.name = p.session.newName()
			sub.Name, s.names[p.name] = p.name, struct{}{}
		}
		p.id, err = s.mesh.Subscribe(s.host.Now(), 0, sub)
	} else {
		p.id, _, err = s.mesh.Attach(s.host.Now(), sub, window, processed)
	}
	if err == nil {
		s.parts[p.id], p.want = p, s.retained.Want(p.pattern, p.tell)
	}
	return err
}

// close takes its client from the part. A durable one goes on keeping events.
func (p *part) close() {
	if s, want := p.session.server, p.want; want != nil {
		delete(s.parts, p.id)
		s.mesh.Unsubscribe(s.host.Now(), p.id)
		p.id, p.want = 0, nil
		s.retained.End(want)
	}
}

// mayHave takes a subject that the part's pattern covers. In MQTT no wildcard matches a leading $.
func (p *part) mayHave(subject string) (matches, allowed bool) {
	return subject[0] != '$' || strings.HasPrefix(p.pattern, "$"), p.session.conn.user.MayRead(subject)
}

// subscribe answers once the subscriptions are on disk, every node in reach
// knows them, and those have told their retained messages, which follow.
func (c *Conn) subscribe(id uint16, filters []packet.Filter) {
	s, codes, wants := c.server, make([]byte, len(filters)), map[*retained.Want]*part{}
	var order []*retained.Want
	durable, changed := false, false
	s.retained.Reach(s.host.Now(), s.mesh.Retainers(s.host.Now()))
	for i, asked := range filters {
		f, err := c.addFilter(asked)
		if err != nil {
			codes[i] = packet.Refused
			s.Refused("MQTT subscription refused", c.key.user, c.key.id, err)
			continue
		}
		codes[i], durable, changed = f.qos, durable || f.qos > 0, changed || !f.stored
		for _, p := range f.parts {
			old := p.want
			p.want = s.retained.Want(p.pattern, p.tell)
			wants[p.want], order = p, append(order, p.want)
			s.retained.End(old)
		}
	}

	c.subscribing++
	awaited := 3
	step := func(err error) {
		if err != nil {
			c.fail(fmt.Errorf("its subscription cannot be kept: %w", err))
		}
		if awaited--; awaited > 0 {
			return
		}
		if c.subscribing--; c.closing {
			return
		}
		c.wake()
		subAck := c.answers.add(c, 0)
		subAck.packet, subAck.then = packet.AppendAck(nil, packet.SubAck, id, codes...), func() {
			for _, w := range order {
				wants[w].stored = true
				s.retained.Begin(s.host.Now(), w)
			}
		}
		subAck.release(nil)
	}
	fetch := func() {
		for _, w := range order {
			if wants[w].want == w {
				awaited++
				s.retained.Fetch(s.host.Now(), w, func() { step(nil) })
			}
		}
		step(nil)
	}
	// What was there before is served even by a disk that fails, since only deliveries free a full one.
	stored := step
	if !changed {
		stored = func(error) { step(nil) }
	}
	if c.session.save(stored); durable {
		s.mesh.WhenStored(stored)
	} else {
		step(nil)
	}
	if s.mesh.WhenKnown(s.host.Now(), fetch) != nil {
		fetch()
	}
}

func (c *Conn) addFilter(asked packet.Filter) (*filter, error) {
	s, ses := c.server, c.session
	if strings.HasPrefix(asked.Text, "$share/") {
		return nil, fmt.Errorf("%.200q is a shared subscription, which MQTT 3.1.1 does not have; use `weir work` or a NATS queue group", asked.Text)
	}
	patterns, err := packet.Patterns(asked.Text)
	if err == nil {
		err = c.user.CheckSubscribe(patterns[0])
	}
	if err != nil {
		return nil, err
	}
	if asked.QoS > 0 && s.config.Store == nil {
		asked.QoS = 0
		s.Refused("MQTT subscription lowered", c.key.user, c.key.id, fmt.Errorf("it gets %.200q at QoS 0: %w", asked.Text, mesh.ErrNoStore))
	}
	old := ses.filters[asked.Text]
	if old != nil && (old.qos > 0) == (asked.QoS > 0) {
		old.qos, old.stored = asked.QoS, old.stored && old.qos == asked.QoS
		return old, nil
	}
	if old != nil {
		old.remove()
	}
	if len(patterns) > 1 && c.user.CheckSubscribe(patterns[1]) != nil {
		patterns = patterns[:1]
	}
	if s.partsOf[ses.user]+len(patterns) > s.config.MaxSubscriptions {
		return nil, fmt.Errorf("%.200q would be too many subscriptions: limits.subscriptions is %d; use wildcards, or raise the limit", asked.Text, s.config.MaxSubscriptions)
	}
	f := &filter{session: ses, text: asked.Text, qos: asked.QoS}
	ses.filters[f.text] = f
	for _, pattern := range patterns {
		if err := f.addPart(pattern, ses.newName()).open(nil); err != nil {
			f.remove()
			return nil, err
		}
	}
	return f, nil
}

func (c *Conn) unsubscribe(id uint16, filters []packet.Filter) {
	for _, named := range filters {
		if f := c.session.filters[named.Text]; f != nil {
			f.remove()
		}
	}
	unsubAck := c.answers.add(c, 0)
	unsubAck.packet = packet.AppendAck(nil, packet.UnsubAck, id)
	c.session.save(unsubAck.release)
}

// Removed says why a subscription that has a client is over. The client hears of it by losing its connection.
func (s *Server) Removed(subscription uint64, why error) {
	if p := s.parts[subscription]; p != nil {
		p.session.conn.fail(why)
	}
}

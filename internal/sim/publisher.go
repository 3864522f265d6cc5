package sim

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// traffic is the clients of a mesh.
type traffic struct {
	subscribers []*subscriber
	bySubject   subject.Trie[*subscriber]
	publishers  []*publisher
	// publishing counts those that have more to send.
	publishing int
	// events holds all that were sent. An event's id is its place here, from 1.
	events []sentEvent
	// receivedAt is when a subscriber last got an event.
	receivedAt time.Duration
}

type sentEvent struct {
	publisher *publisher
	number    int
	at        time.Duration
}

// Publication is what came of a publish action.
type Publication struct {
	Node    string `json:"node"`
	Subject string `json:"subject"`
	Count   int    `json:"count"`
	// Taken leaves out the events that found their node stopped, or that it did not store. They are not sent again.
	Taken int `json:"taken"`
}

type publisher struct {
	script.Publish
	node   *node
	sent   int
	report Publication
	alarm  alarm
}

func (m *Mesh) publish(a script.Publish) {
	a.Source = cmp.Or(a.Source, "//"+a.Node+"/"+a.Subject)
	p := &publisher{Publish: a, node: m.byName[a.Node], report: Publication{Node: a.Node, Subject: a.Subject, Count: a.Count}}
	p.alarm.ring = p.next
	m.publishers = append(m.publishers, p)
	m.publishing++
	m.set(&p.alarm, m.now)
}

func (p *publisher) next() {
	m := p.node.world
	if p.sent++; p.node.state == running {
		p.send()
	}
	if p.sent < p.Count {
		m.set(&p.alarm, m.now+p.Every)
	} else {
		m.publishing--
	}
}

func (p *publisher) send() {
	n, m := p.node, p.node.world
	m.events = append(m.events, sentEvent{p, p.sent, m.now})
	id := uint64(len(m.events))
	offer := mesh.Offered{Offer: p.Offer, Source: []byte(p.Source), Wall: m.wall()}
	text := strconv.AppendUint(nil, id, 10)
	header := attrs.AppendHeader(attrs.AppendHeader([]byte("NATS/1.0\r\n"), "ce-source", p.Source), "ce-id", string(text))
	e := &event.Event{
		Profile: event.Profile{Priority: offer.Priority, MaxLatency: offer.MaxLatency, Validity: offer.Validity, Supersede: offer.Supersede},
		Subject: p.Subject, Header: append(header, "\r\n"...), Body: p.body(),
		Publisher: event.PublisherOf(offer.Source), UnixNano: offer.Wall.UnixNano(),
	}
	audience := m.bySubject.Match(p.Subject, nil)
	taken := func(_ api.Stored, err error) {
		if err != nil {
			return
		}
		p.report.Taken++
		for _, s := range audience {
			s.expect(id)
		}
	}
	if n.core.Take(n.enter(), e, false); offer.Delivery > qos.AtMostOnce {
		n.core.Keep(e, &offer, recent.KeyOf(e.Subject, offer.Source, text), taken)
	} else {
		taken(api.Stored{}, nil)
		n.core.Publish(e, &offer)
	}
}

// body pads with noise, or a link's compression would undo the size.
func (p *publisher) body() []byte {
	const (
		open, end = `,"pad":"`, `"}`
		letters   = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	)
	if p.Data != "" {
		return []byte(p.Data)
	}
	body := fmt.Appendf(make([]byte, 0, p.Size), `{"value":%d`, p.sent)
	if len(body)+len(open)+len(end) > p.Size {
		return append(body, '}')
	}
	for body = append(body, open...); len(body)+len(end) < p.Size; {
		body = append(body, letters[p.node.world.network.IntN(len(letters))])
	}
	return append(body, end...)
}

//go:build linux

package testproc

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// Guaranteed is an exactly-once CloudEvent as a plain NATS client sends it.
func Guaranteed(subject, source string, id int, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {"reading"}, "ce-source": {source}, "ce-id": {strconv.Itoa(id)},
		"ce-delivery": {"exactly-once"},
	}}
}

// Tally counts a publisher's answers.
type Tally struct {
	// Stored includes Duplicates, and Unowed: those kept for no durable subscription.
	Stored, Duplicates, Unowed int
}

// Publish sends the messages from first up to end, with a reply subject and so
// many in flight. It stops at the first that is refused, with an *api.Error.
// JetStream's answers count as stored too.
func Publish(nc *nats.Conn, first, end, inFlight int, message func(int) *nats.Msg) (tally Tally, err error) {
	answers, err := nc.SubscribeSync(nats.NewInbox())
	if err != nil {
		return tally, err
	}
	defer func() { _ = answers.Unsubscribe() }() // it fails only if the connection has ended
	for next := first; first+tally.Stored < end; tally.Stored++ {
		for ; next < min(end, first+tally.Stored+inFlight); next++ {
			m := message(next)
			m.Reply = answers.Subject
			if err := nc.PublishMsg(m); err != nil {
				return tally, err
			}
		}
		answer, err := answers.NextMsg(testmesh.Patience)
		if err != nil {
			return tally, err
		}
		var said struct {
			api.Stored
			api.Error
			Sequence uint64 `json:"seq"`
		}
		switch err := json.Unmarshal(answer.Data, &said); {
		case err == nil && said.Message != "":
			return tally, &said.Error
		case err != nil || !said.OK && said.Sequence == 0:
			return tally, fmt.Errorf("the answer is %q", answer.Data)
		}
		if said.Duplicate {
			tally.Duplicates++
		}
		if said.Owed == 0 {
			tally.Unowed++
		}
	}
	return tally, nil
}

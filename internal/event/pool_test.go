package event

import (
	"bytes"
	"testing"
)

func TestOnlyASoleEventIsUsedAgainAndOnlyOnce(t *testing.T) {
	var p Pool
	shared, sole := p.New([]byte("h"), []byte("shared")), p.New([]byte("h"), []byte("sole"))
	twin := *shared
	twin.Sole()
	sole.Sole()
	sole.Subject = "x"
	for _, e := range []*Event{shared, &twin, sole, sole} {
		p.Done(e)
	}
	first, second := p.New(nil, []byte("1")), p.New(nil, []byte("2"))
	if first != sole || second == sole || second == shared || string(shared.Body) != "shared" {
		t.Errorf("got %p and %p, want %p and a new one", first, second, sole)
	}
	if first.Subject != "" || len(first.Header) > 0 || string(first.Body) != "1" {
		t.Errorf("the event that is used again is %+v", first)
	}
	if p.Done(first); p.New(nil, nil) == first {
		t.Error("it is still sole in its next life")
	}
}

func TestAPoolIsBounded(t *testing.T) {
	var p Pool
	var events []*Event
	for size := range 2 * maxPooledPayload {
		events = append(events, p.New(nil, bytes.Repeat([]byte{'x'}, size)))
	}
	for _, e := range events {
		e.Sole()
		p.Done(e)
	}
	if p.bytes > maxPoolBytes+cellBytes+maxPooledPayload {
		t.Errorf("it holds %d bytes", p.bytes)
	}
	if e := p.New(nil, []byte("small")); cap(e.cell.payload) > 128 {
		t.Errorf("a small event holds %d bytes", cap(e.cell.payload))
	}
}

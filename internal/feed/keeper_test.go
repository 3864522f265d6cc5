package feed

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func newGuaranteedFeed(t *testing.T) *Feed {
	f := newFeed(t)
	if err := f.Template.SetAttribute("delivery", "at-least-once"); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestGuaranteedEventsAreSentAgainInOrder(t *testing.T) {
	const events = 3000
	node := testmesh.Start(t, "a")
	sub, link, f := subscribe(t, node.URL()), testmesh.Proxy(t, node.URL(), netem.Shape{}), newGuaranteedFeed(t)
	err := f.Publish(testmesh.Context(t), dial(t, link.Addr()), func(yield func(Item, error) bool) {
		for n := 1; n <= events && yield(Item{Subject: "x", ID: nthID("e", n)}, nil); n++ {
			switch n { // within what may be in flight, or the reset would never come
			case 400:
				link.Abandon()
			case 500:
				link.Reset()
			}
		}
	})
	if err != nil || f.Tally().Stored != events {
		t.Fatalf("got %v and %+v, want %d stored", err, f.Tally(), events)
	}
	for n := 1; n <= events; n++ {
		expect(t, sub, nthID("e", n))
	}
}

func TestRetriesEndWithTheValidity(t *testing.T) {
	link, f := testmesh.Proxy(t, testmesh.Start(t, "a").URL(), netem.Shape{}), newGuaranteedFeed(t)
	if err := f.Template.SetAttribute("validity", "1ms"); err != nil {
		t.Fatal(err)
	}
	err := f.Publish(testmesh.Context(t), dial(t, link.Addr()), swallowOne(t, f, link))
	if !errors.Is(err, nodeconn.ErrLost) || !strings.Contains(err.Error(), "validity of 1ms") || !strings.Contains(err.Error(), "swallowed may not be") {
		t.Errorf("got %v, want it to give up on the event", err)
	}
}

// scriptedNode answers the first three events, once it has them all, with codes,
// of which "" stores. It stores any later ones. ids lists those that it got.
func scriptedNode(t *testing.T, codes [3]api.Code) (url string, ids func() []string) {
	url = testmesh.PlainNATS(t, "", "")
	var (
		mu  sync.Mutex
		got []*nats.Msg
	)
	respond := func(msg *nats.Msg, code api.Code) {
		body, _ := json.Marshal(api.Stored{OK: true})
		if code != "" {
			body, _ = json.Marshal(api.Error{Message: "not now", Code: code})
		}
		_ = msg.Respond(body) // the feed would miss it
	}
	nc := dial(t, url).NATS
	_, apiErr := nc.Subscribe(api.Prefix+">", func(msg *nats.Msg) { respond(msg, "") })
	_, err := nc.Subscribe("x", func(msg *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if got = append(got, msg); len(got) > len(codes) {
			respond(msg, "")
		} else if len(got) == len(codes) {
			for i, code := range codes {
				respond(got[i], code)
			}
		}
	})
	if err := errors.Join(apiErr, err, nc.Flush()); err != nil {
		t.Fatal(err)
	}
	return url, func() (ids []string) {
		mu.Lock()
		defer mu.Unlock()
		for _, msg := range got {
			ids = append(ids, msg.Header.Get("ce-id"))
		}
		return ids
	}
}

func TestRefusalIsRetriedOnlyIfOrderHolds(t *testing.T) {
	for _, c := range []struct {
		codes   [3]api.Code
		retried []string
		failure string
	}{
		{codes: [3]api.Code{"", api.CodeLimit, api.CodeUnavailable}, retried: []string{"e-2", "e-3"}},
		{codes: [3]api.Code{"", api.CodeLimit, ""}, failure: "events stored: 2; the one with the id e-2 was not, though 1 of those came after it"},
		{codes: [3]api.Code{"", api.CodeLimit, api.CodeFull}, failure: "not now\nevents stored: 1; the one with the id e-2 was not;"},
	} {
		url, ids := scriptedNode(t, c.codes)
		err := newGuaranteedFeed(t).Publish(testmesh.Context(t), dial(t, url), Repeat("x", "e", nil, 3))
		if (err != nil) != (c.failure != "") || err != nil && !strings.Contains(err.Error(), c.failure) || !slices.Equal(ids()[3:], c.retried) {
			t.Errorf("%q: got %v after sending %v; want %q and the retries %v", c.codes, err, ids(), c.failure, c.retried)
		}
	}
}

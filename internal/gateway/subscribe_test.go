package gateway_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/gateway/tray"
	"github.com/weir-mesh/weir/internal/testmesh"
)

const durable = "x?name=ledger&delivery=at-least-once"

func (s *stream) resumption() string { return "Last-Event-ID: " + s.lastID }

func TestAStreamFiltersAndSaysWhatItHoldsBack(t *testing.T) {
	a, b := pair(t, broker.Config{})
	high := b.subscribe("plant.*?count=2&where=" + url.QueryEscape("value > 3.5"))
	for _, value := range []string{"4", "1", "5", "6"} {
		a.do("POST /v1/events/plant.level", value).is(http.StatusAccepted)
	}
	if high.expect("data", "4", "5"); high.poll() != nil {
		t.Error("the stream went on beyond its count")
	}

	commented, named := b.subscribe("x?delivery=exactly-once"), b.subscribe("x?delivery=exactly-once&notices=events")
	a.do("POST /v1/events/x", "").is(http.StatusAccepted)
	commented.notice(`verdict {"source":"//a/x","subject":"x","node":"a","state":"rejected"`)
	named.notice(`event verdict {"source":"//a/x"`)
	commented.notice("alive")
	if b.subscribe("y?timeout=1ms").poll() != nil {
		t.Error("an event came from nowhere")
	}

	broken := b.subscribe("z")
	must(t, a.nats().Publish("z", []byte(`{"specversion":"1.0"}`)))
	broken.next()
	broken.notice("malformed ")
	must(t, b.Close())
	if commented.poll() != nil {
		t.Error("a stream outlasted its node")
	}
}

func TestBadParametersAreRefused(t *testing.T) {
	s := start(t, broker.Config{Store: t.TempDir()})
	for path, says := range map[string]string{
		"x?wher=1": "wher", "x?share=s": "share", "x?where=value%3E": "value", "x?every=1s&every=2s": "twice", "x?count=0": "count",
		"x?timeout=5": "timeout", "x?name=": "name", "x?field=f": "deadband", "x?where=%zz": "percent-encode", "x?notices=all": "notices",
		"x..y": "empty token", "$SYS.%3E": "NATS", "x?signed-by=panel.pub": "public key", durable + "&max-rate=1": "durable",
		"x?last-event-id=1-1.1": "durable", durable + "&last-event-id=17": "Last-Event-ID", durable + "&last-event-id=1-0.zzzzzzzz": "Last-Event-ID",
	} {
		s.do("GET /v1/events/"+path, "").is(http.StatusBadRequest, says)
	}
}

func TestOnlyALastEventIDAcknowledges(t *testing.T) {
	config := broker.Config{Store: t.TempDir()}
	s := start(t, config)
	first := s.subscribe(durable)
	s.do("POST /v1/events/x", numbered(0, 5), batched, guaranteed).is(http.StatusAccepted)
	first.expect("id", "0", "1", "2", "3", "4")

	// The first stream is still open, as it is to a node whose client has lost its network.
	again := s.subscribe(durable, "Last-Event-ID: 0")
	first.notice(`problem {"title":"Conflict"`)
	again.expect("id", "0", "1")
	must(t, s.Close())

	s = start(t, config)
	rest := s.subscribe(durable, again.resumption())
	rest.expect("id", "2", "3", "4")
	s.do("GET /v1/subscriptions", "").is(http.StatusOK, `"backlog":3`)
	s.do("GET /v1/events/"+durable, "").is(http.StatusConflict, "ledger")
	last := s.subscribe(durable + "&last-event-id=" + rest.lastID)
	s.do("GET /v1/subscriptions/ledger", "").is(http.StatusOK, `"backlog":0`)
	s.do("DELETE /v1/subscriptions/ledger", "").is(http.StatusOK)
	last.notice(`problem {"title":"Not Found"`)
	s.do("GET /v1/subscriptions/ledger", "").is(http.StatusNotFound)
}

func TestResumingAnywhereLosesAndRepeatsNothing(t *testing.T) {
	a, b := pair(t, broker.Config{})
	random, seen, sent := rand.New(rand.NewPCG(10, 1)), map[string]bool{}, 0
	events := b.subscribe(durable)
	for round := 0; round < 12 || len(seen) < sent; round++ {
		for i := 0; round < 12 && i < 3; i++ {
			count := 1 + random.IntN(20)
			a.do("POST /v1/events/x", numbered(sent, sent+count), batched, guaranteed, "ce-priority: "+strconv.Itoa(random.IntN(4))).is(http.StatusAccepted)
			sent += count
		}
		for range min(random.IntN(40), sent-len(seen)) {
			id := events.next().text("id")
			if seen[id] {
				t.Fatalf("event %s came twice, in round %d", id, round)
			}
			seen[id] = true
		}
		if random.IntN(2) == 0 {
			events.body.Close()
		}
		events = b.subscribe(durable+"&last-event-id=0", events.resumption())
	}
	b.do("GET /v1/subscriptions", "").is(http.StatusOK, `"name":"ledger"`)
}

func TestAStreamEndsToHaveItsEventsAcknowledged(t *testing.T) {
	for quota, eventBytes := range map[int64]int{1 << 30: 100 << 10, 1 << 20: 10 << 10} {
		s := start(t, broker.Config{Store: t.TempDir(), Limits: broker.Limits{StoreBytes: quota}})
		events, streams := s.subscribe(durable), 1
		s.do("POST /v1/events/x", numbered(0, 40, `"data":"`+strings.Repeat("x", eventBytes)+`"`), batched, guaranteed).is(http.StatusAccepted)
		for id := 0; id < 40; {
			if event := events.poll(); event == nil {
				events.notice(fmt.Sprintf(`resume {"last_event_id":%q}`, events.lastID))
				events, streams = s.subscribe(durable, events.resumption()), streams+1
			} else if id++; event.text("id") != strconv.Itoa(id-1) {
				t.Fatalf("got event %s, want %d", event.text("id"), id-1)
			}
		}
		if streams == 1 {
			t.Errorf("with a quota of %d, one stream sent everything", quota)
		}
	}
}

func heapBytes() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestAStalledReaderHoldsBoundedMemoryAndIsToldWhatItMissed(t *testing.T) {
	s := start(t, broker.Config{})
	stalled, quick := s.subscribe("x"), s.subscribe("x")
	// The weight is in a header, which nats.go's own limit does not count.
	const sent, eventBytes = 900, 60 << 10
	weight, before := "ce-weight: "+strings.Repeat("x", eventBytes), heapBytes()
	for id := range sent {
		s.do("POST /v1/events/x", "", weight, "ce-id: "+strconv.Itoa(id)).is(http.StatusAccepted)
		for data := ""; data == ""; {
			var open bool
			if data, open = quick.block(); !open {
				t.Fatal("the reader that keeps up was cut off")
			}
		}
	}
	if grown := heapBytes() - before; grown > 2*tray.MaxBytes {
		t.Errorf("%d bytes are held, of %d sent", grown, sent*eventBytes)
	}
	got := 1
	for stalled.next().text("id") != strconv.Itoa(sent-1) {
		got++
	}
	var dropped struct{ Shed int }
	for _, notice := range stalled.notices {
		if text, ok := strings.CutPrefix(notice, "dropped "); ok {
			must(t, json.Unmarshal([]byte(text), &dropped))
		}
	}
	if counted := s.status().Dropped["shed"]; dropped.Shed == 0 || got+dropped.Shed != sent || int(counted) != dropped.Shed {
		t.Errorf("of %d events it got %d and was told of %d, and the node counts %d", sent, got, dropped.Shed, counted)
	}
	stalled.body.Close()
	quick.body.Close()
	testmesh.Eventually(t, "the streams to end", func() bool { return s.status().HTTP.Streams == 0 && s.status().Subscriptions.Local == 0 })
}

func TestAnEventExpiresWhileItsReaderStalls(t *testing.T) {
	s := start(t, broker.Config{})
	stalled, quick := s.subscribe("*"), s.subscribe("brief")
	for range 14 { // more than the sockets hold
		s.do("POST /v1/events/bulk", strings.Repeat("x", 1<<20)).is(http.StatusAccepted)
	}
	testmesh.Eventually(t, "a brief event to be delivered", func() bool {
		s.do("POST /v1/events/brief", "stale", "ce-validity: 50ms").is(http.StatusAccepted)
		data, _ := quick.block()
		return data != ""
	})
	testmesh.Eventually(t, "a later event to wait behind it", func() bool {
		s.do("POST /v1/events/bulk", strings.Repeat("x", 1<<20)).is(http.StatusAccepted)
		return s.status().Dropped["shed"] > 0
	})
	<-time.After(50 * time.Millisecond) // any longer does as well
	s.do("POST /v1/events/end", "").is(http.StatusAccepted)
	for subject := ""; subject != "end"; {
		if subject = stalled.next().text("subject"); subject == "brief" {
			t.Fatal("an event was sent after its validity")
		}
	}
}

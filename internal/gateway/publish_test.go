package gateway_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

var binaryMode = []string{"ce-specversion: 1.0", "ce-id: 1", "ce-source: /test", "ce-type: reading"}

func inBinaryMode(more ...string) []string { return append(more, binaryMode...) }

func TestEveryModeReachesAnotherNodeAsItWasSent(t *testing.T) {
	a, b := pair(t, broker.Config{})
	events, plain := b.subscribe("plant.%3E"), b.listen("plant.>")
	const data = `{"value": 1.50, "big": 12345678901234567890}`
	for _, c := range []struct {
		body    string
		headers []string
		want    map[string]string
	}{
		{data, inBinaryMode("Content-Type: application/json", "ce-subject: caf%c3%a9 50%25", "traceparent: "+parent),
			map[string]string{"id": "1", "subject": "café 50%", "topic": "plant.x", "traceparent": parent, "data": strings.ReplaceAll(data, " ", "")}},
		{"\x00\xff", inBinaryMode("Content-Type: image/png", "ce-traceparent: "+parent),
			map[string]string{"datacontenttype": "image/png", "data_base64": "AP8=", "traceparent": parent}},
		{eventJSON(2, `"count":3`, `"data":[1]`), []string{structured + "; charset=utf-8", "ce-id: other", "ce-specversion: 1.0", "ce-priority: 9"},
			map[string]string{"id": "2", "count": "3", "priority": "9", "data": "[1]"}},
		{eventJSON(3), nil, map[string]string{"id": "3", "type": "reading"}},
		{"17.2", []string{"Content-Type: application/x-www-form-urlencoded"},
			map[string]string{"source": "//a/plant.x", "datacontenttype": "application/json", "data": "17.2"}},
		{"<b>\r\n\ndata: x", []string{"Content-Type: text/html", "ce-source: /page"}, map[string]string{"source": "/page", "data": "<b>\r\n\ndata: x"}},
		{"", nil, map[string]string{"type": "weir.message", "data": ""}},
	} {
		a.do("POST /v1/events/plant.x", c.body, append(c.headers, "Cookie: secret")...).is(http.StatusAccepted, `"events":1,"stored":0`)
		got := events.next()
		for name, want := range c.want {
			if got.text(name) != want {
				t.Errorf("%q %v: %s is %q, want %q", c.body, c.headers, name, got.text(name), want)
			}
		}
		msg := plain()
		if string(msg.Data) != c.body || strings.Contains(fmt.Sprint(msg.Header), "secret") {
			t.Errorf("%q %v: NATS got %q %v", c.body, c.headers, msg.Data, msg.Header)
		}
		for _, header := range c.headers {
			if name, value, _ := strings.Cut(header, ": "); value == parent && msg.Header.Get(name) != parent {
				t.Errorf("%s did not keep its name: %v", name, msg.Header)
			}
		}
	}
}

func TestWhatIsRefusedReachesNobody(t *testing.T) {
	s := start(t, broker.Config{Limits: broker.Limits{EventBytes: 1000}})
	plain := s.listen("x")
	good := eventJSON(1)
	for _, c := range []struct {
		body    string
		headers []string
		status  int
		says    string
	}{
		{"", binaryMode[1:], 400, "specversion"},
		{"", binaryMode[:3], 400, "no type"},
		{"", inBinaryMode("ce-id: 2"), 400, "twice"},
		{"", inBinaryMode("ce-subject: %C0%A0"), 400, "UTF-8"},
		{"", inBinaryMode("ce-subject: a%0Ab"), 400, "control"},
		{"", inBinaryMode("ce-my-ext: 1"), 400, "my-ext"},
		{"", inBinaryMode("ce-: 1"), 400, "name"},
		{"", inBinaryMode("ce-datacontenttype: text/plain", "Content-Type: text/xml"), 400, "differs"},
		{"", []string{"Content-Type: xyz"}, 400, "media type"},
		{"", []string{"ce-priority: high"}, 400, "priority"},
		{"", []string{"ce-expirytime: 2001-01-01T00:00:00Z"}, 400, "expirytime"},
		{"", []string{"ce-confidentiality: ops"}, 400, "not in that group"},
		{"", []string{guaranteed}, 400, "store"},
		{`{"specversion":"1.0"}`, nil, 400, "no id"},
		{"{", []string{structured}, 400, "JSON"},
		{good, []string{batched}, 400, "array"},
		{batchOf(good) + "x", []string{batched}, 400, "array"},
		{batchOf(good, "{}"), []string{batched}, 400, "event 2"},
		{batchOf(good, eventJSON(2, `"validity":"soon"`)), []string{batched}, 400, "event 2"},
		{batchOf(good, eventJSON(2, `"delivery":"exactly-once"`)), []string{batched}, 400, "event 2"},
		{batchOf(good, eventJSON(2, `"data":"`+strings.Repeat("x", 1000)+`"`)), []string{batched}, 413, "event 2"},
		{numbered(0, 10_001), []string{batched}, 413, "10000"},
		{strings.Repeat("x", 1001), nil, 413, "limits.event-size"},
		{good, []string{"Content-Type: application/cloudevents+avro"}, 415, "avro"},
		{good, []string{"Content-Encoding: br"}, 415, "br"},
	} {
		s.do("POST /v1/events/x", c.body, c.headers...).is(c.status, c.says)
	}
	s.do("POST /v1/events/x?priority=9", "").is(http.StatusBadRequest, "ce-priority")
	for _, subject := range []string{"x.*", "x..y", "x%20y", "x%0D%0APUB"} {
		s.do("POST /v1/events/"+subject, "").is(http.StatusBadRequest, "subject")
	}
	for _, subject := range []string{"$WEIR.API.QUERY.STOP", "$WEIR.EVENT.NODE.LOST.a", "_INBOX.x", "$JS.API.INFO"} {
		s.do("POST /v1/events/"+subject, "").is(http.StatusForbidden)
	}
	s.do("POST /v1/events/x", "last").is(http.StatusAccepted)
	if got := plain(); string(got.Data) != "last" {
		t.Errorf("a refused request published %.100q %v", got.Data, got.Header)
	}
	if status := s.status(); status.HTTP.Published != 1 || status.HTTP.Refused["forbidden"] != 4 || status.Dropped["oversized"] != 3 {
		t.Errorf("the counts are %+v and %v", status.HTTP, status.Dropped)
	}
}

func TestTheLargestEventPassesAndALargerBodyIsNotRead(t *testing.T) {
	a, b := pair(t, broker.Config{})
	events, data := b.subscribe("x"), strings.Repeat("x", api.MaxDataBytes)
	a.do("POST /v1/events/x", data).is(http.StatusAccepted)
	events.expect("data", data)
	for _, declared := range []int64{1 << 40, -1} {
		endless, w := io.Pipe()
		go fmt.Fprint(w, data, data[:api.MaxEventBytes-len(data)+1])
		request := a.request("POST /v1/events/x", "", "Expect: 100-continue")
		request.Body, request.GetBody, request.ContentLength = endless, nil, declared
		a.client.Transport.(*http.Transport).ExpectContinueTimeout = testmesh.Patience
		a.send(request).is(http.StatusRequestEntityTooLarge)
		endless.Close()
	}
}

func TestAUserPublishesAndReadsOnlyItsSubjects(t *testing.T) {
	reader := tokenUser("reader", nil, []string{"plant.>"})
	reader.Subscribe.Deny = []string{"plant.secret"}
	s := start(t, broker.Config{Store: t.TempDir(), Users: []broker.User{tokenUser("plc", []string{"plant.*"}, nil), reader}})
	const asPLC, asReader = "Authorization: Bearer plc", "Authorization: Bearer reader"
	s.do("POST /v1/events/plant.level", "").is(http.StatusUnauthorized)
	s.do("GET /v1/events/plant.level", "", asPLC).is(http.StatusForbidden, `"plc" may not subscribe`)
	events, plain := s.subscribe("plant.*", asReader), s.listen("plant.*", nats.Token("reader"))
	s.do("POST /v1/events/plant.level", "0", asReader).is(http.StatusForbidden, `"reader" may not publish`)
	s.do("POST /v1/events/plant.level", "[]", asReader, batched).is(http.StatusForbidden)
	s.do("POST /v1/requests/office", "0", asPLC).is(http.StatusForbidden)
	s.do("POST /v1/events/plant.level", batchOf(eventJSON(1), eventJSON(2, `"replyto":"office"`)), asPLC, batched).is(http.StatusForbidden, "event 2")
	s.do("POST /v1/events/plant.secret", "1", asPLC).is(http.StatusAccepted)
	s.do("POST /v1/events/plant.level", "2", asPLC).is(http.StatusAccepted)
	if events.expect("data", "2"); string(plain().Data) != "2" {
		t.Error("a plain subscriber got what was refused, or is denied to it")
	}
}

func TestAGuaranteedEventOutlastsItsNodeAndIsStoredOnce(t *testing.T) {
	config := broker.Config{Store: t.TempDir(), Topics: []broker.Topic{{Subject: "kept", Delivery: qos.AtLeastOnce}}}
	s := start(t, config)
	const durable = "*?name=n&delivery=at-least-once"
	s.subscribe(durable).body.Close()
	s.do("POST /v1/events/kept", "", binaryMode...).is(http.StatusAccepted, `"stored":1,"duplicates":0,"owed":1`)
	s.do("POST /v1/events/kept", numbered(1, 3), batched).is(http.StatusAccepted, `"events":2,"stored":2,"duplicates":1`)
	s.do("POST /v1/events/other", batchOf(eventJSON(0), eventJSON(3, `"delivery":"exactly-once"`)), batched).is(http.StatusAccepted, `"events":2,"stored":1`)
	if stored := s.status().Events.Stored; stored != 3 {
		t.Errorf("%d events were on disk at the 202, want 3", stored)
	}
	must(t, s.Close())
	start(t, config).subscribe(durable).expect("id", "1", "2", "3")
}

func (r response) asksToRetry(parts ...string) {
	r.t.Helper()
	if seconds, _ := strconv.Atoi(r.is(http.StatusTooManyRequests, parts...).header.Get("Retry-After")); seconds < 1 {
		r.t.Errorf("%s gave the headers %v, want a Retry-After", r.asked, r.header)
	}
}

// untilRefused returns the first response that is no 202.
func (s *site) untilRefused(line, body string, headers ...string) response {
	for {
		if r := s.do(line, body, headers...); r.status != http.StatusAccepted {
			return r
		}
	}
}

func TestJustWhatIsWithinTheRateIsPublished(t *testing.T) {
	s := start(t, broker.Config{Limits: broker.Limits{BytesPerSecond: 1}})
	events := s.subscribe("x")
	var accepted atomic.Int32
	var publishers sync.WaitGroup
	for range 8 {
		publishers.Go(func() {
			if r := s.do("POST /v1/events/x", numbered(0, 3), batched); r.status == http.StatusAccepted {
				accepted.Add(1)
			} else {
				r.asksToRetry("limits.bandwidth")
			}
		})
	}
	publishers.Wait()
	if accepted.Load() != 1 {
		t.Errorf("%d batches were accepted, want 1", accepted.Load())
	}
	s.do("POST /v1/events/x", batchOf(eventJSON("early", `"priority":9`), eventJSON(4)), batched).asksToRetry()
	s.do("POST /v1/events/x", eventJSON("alarm", `"priority":9`)).is(http.StatusAccepted)
	events.expect("id", "0", "1", "2", "alarm")
}

func TestAFullStoreAsksForARetry(t *testing.T) {
	s := start(t, broker.Config{Store: t.TempDir(), Limits: broker.Limits{StoreBytes: 1 << 20}})
	s.subscribe("x?name=n&delivery=at-least-once").body.Close()
	data := strings.Repeat("x", 100<<10)
	s.untilRefused("POST /v1/events/x", data, guaranteed).asksToRetry("full: ")
	s.do("POST /v1/events/x", numbered(0, 2, `"data":"`+data+`"`), batched, guaranteed).asksToRetry("none is stored twice")
	s.do("POST /v1/events/x", "alarm", guaranteed, "ce-priority: 9").is(http.StatusAccepted)
}

func TestAFullLinkAsksForARetryButTakesAnAlarm(t *testing.T) {
	b := start(t, broker.Config{Name: "b"})
	link := testmesh.Proxy(t, b.LinkAddr(), netem.Shape{BitsPerSecond: 256_000})
	a := start(t, broker.Config{Peers: []string{link.Addr()}, NoCompression: true, Limits: broker.Limits{LinkQueueBytes: 2 << 20}})
	testmesh.AwaitRoutes(t, a.Node, b.Node)
	events := b.subscribe("x")
	a.untilRefused("POST /v1/events/x", strings.Repeat("x", 200<<10)).asksToRetry("node b is full")
	a.do("POST /v1/events/x", "alarm", "ce-priority: 9").is(http.StatusAccepted)
	for events.next().text("data") != "alarm" {
		continue
	}
	if dropped := a.status().Dropped; dropped["shed"] != 0 || dropped["limited"] != 1 {
		t.Errorf("dropped: %v, want only the refused event", dropped)
	}
	link.SetShape(netem.Shape{}) // so that the queue drains
}

func TestASignedEventStaysVerifiable(t *testing.T) {
	a, b := pair(t, broker.Config{})
	key, err := signing.NewKey()
	must(t, err)
	events := b.subscribe("valve?signed-by=" + key.Public().String())
	sign := func(id string) map[string]string {
		msg := &nats.Msg{Subject: "valve", Data: []byte(`{"to": 0}`), Header: nats.Header{
			"ce-specversion": {"1.0"}, "ce-id": {id}, "ce-source": {"/panel"}, "ce-type": {"close"}, "ce-note": {"by%20%C3%85sa"},
			"ce-datacontenttype": {"application/json;%20charset=utf-8"},
		}}
		must(t, nodeconn.Sign(key, msg, false))
		attributes := map[string]string{}
		for header := range msg.Header {
			attributes[header[3:]] = natsevent.Attribute(msg, header[3:])
		}
		return attributes
	}
	headersOf := func(attributes map[string]string) (headers []string) {
		for name, value := range attributes {
			headers = append(headers, strings.Replace("Ce-"+name, "Ce-datacontenttype", "Content-Type", 1)+": "+value)
		}
		return headers
	}
	a.do("POST /v1/events/valve", `{"to": 1}`, headersOf(sign("altered"))...).is(http.StatusAccepted)
	a.do("POST /v1/events/valve", `{"to": 0}`, headersOf(sign("binary"))...).is(http.StatusAccepted)
	members, err := json.Marshal(sign("structured"))
	must(t, err)
	a.do("POST /v1/events/valve", `{"data":{"to": 0},`+string(members[1:]), structured).is(http.StatusAccepted)
	events.expect("id", "binary", "structured")
}

func TestLargeBodiesShareABoundThatLeavesRoomForASmallOne(t *testing.T) {
	s := start(t, broker.Config{})
	const bodyBytes = 8 << 20
	spaces := strings.Repeat(" ", bodyBytes-1)
	var unfinished []net.Conn
	testmesh.Eventually(t, "a refusal", func() bool {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.HTTPURL(), "http://"))
		must(t, err)
		unfinished = append(unfinished, conn)
		fmt.Fprintf(conn, "POST /v1/events/x HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n%s", batched, bodyBytes, spaces)
		return s.status().HTTP.Refused["limit"] > 0
	})
	s.do("POST /v1/events/x", "alarm").is(http.StatusAccepted)
	for _, conn := range unfinished {
		conn.Close()
	}
	testmesh.Eventually(t, "room again", func() bool {
		r, err := s.client.Do(s.request("POST /v1/events/x", "["+spaces[1:]+"]", batched))
		return err == nil && r.Body.Close() == nil && r.StatusCode == http.StatusAccepted
	})
}

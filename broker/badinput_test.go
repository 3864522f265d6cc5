package broker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/wire"
)

// rawClient sends lines of the client protocol, and returns once the server has read them.
func rawClient(t *testing.T, s *site, lines string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL(), "nats://"))
	must(t, err)
	_, err = io.WriteString(conn, "CONNECT {\"verbose\":false,\"headers\":true}\r\n"+lines+"PING\r\n")
	must(t, err)
	for in := bufio.NewScanner(conn); in.Text() != "PONG"; {
		if !in.Scan() {
			t.Fatalf("the server hung up: %v", in.Err())
		}
	}
	return conn
}

func TestBadQoSIsRefusedAndStopsNothingElse(t *testing.T) {
	s := line(t, "a", "b")
	sub := s[1].subscribe("x")
	want := map[string]uint64{}
	for _, c := range []struct {
		m      *nats.Msg
		says   string
		reason string
	}{
		{message("x", nil, "ce-priority", "10"), "0 to 9", "malformed"},
		{message("x", nil, "Ce-Validity", "5"), "with its unit", "malformed"},
		{message("x", nil, "ce-maxlatency", "-1s"), "positive duration", "malformed"},
		{message("x", nil, "ce-expirytime", "noon"), "RFC 3339", "malformed"},
		{message("x", []byte(`{"specversion":"1.0","supersede":"maybe"}`)), "true or false", "malformed"},
		{message("x.*", nil), "wildcard", "malformed"},
		{message("x", nil, "ce-delivery", "at-least-once"), "has no store", "unsupported"},
		{message("x", []byte(`{"specversion":"1.0","confidentiality":"plant"}`)), "is not in that group", "malformed"},
		{message(api.EventPrefix+"LINK.LOST.a", nil), "only nodes publish", "forbidden"},
	} {
		reply, err := s[0].nc.RequestMsg(c.m, patience)
		must(t, err)
		if refusal := api.Refusal(reply.Data); refusal == nil || !strings.Contains(refusal.Message, c.says) {
			t.Errorf("%v %s got the reply %s, want an error with %q", c.m.Header, c.m.Data, reply.Data, c.says)
		}
		must(t, s[0].nc.PublishMsg(c.m))
		want[c.reason] += 2
	}
	s[0].publish("x", []byte("good"), "ce-delivery", "at-most-once")
	expect(t, sub, "good")
	s[0].awaitLog("event refused")
	for reason, count := range s[0].status().Dropped {
		if count != want[reason] {
			t.Errorf("%d events were dropped as %s, want %d", count, reason, want[reason])
		}
	}
}

func TestAnOversizedEventIsRefused(t *testing.T) {
	s := line(t, "a", "b")
	plain, private := s[1].subscribe("x"), s[1].private("x")
	if err := s[0].nc.Publish("x", make([]byte, api.MaxEventBytes+1)); !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("got %v, want the limit from the client", err)
	}
	// This one fits the limit, but not with the headers of a private subscription.
	s[0].publish("x", make([]byte, api.MaxEventBytes))
	s[0].publish("x", []byte("next"))
	if got := len(next(t, plain).Data); got != api.MaxEventBytes {
		t.Errorf("%d bytes came", got)
	}
	expect(t, private, "next")
	if got := s[1].status().Dropped["oversized"]; got != 1 {
		t.Errorf("%d events count as oversized, want 1", got)
	}
}

func TestOddButLegalMessagesStopNothing(t *testing.T) {
	s := line(t, "a", "b")
	sub := s[1].private(">")
	long := strings.Repeat("s", 2000)
	conn := rawClient(t, s[0], "HPUB x 4 5\r\nnope1\r\nPUB "+long+" 0\r\n\r\nPUB x.\xff 1\r\n2\r\nPUB x "+long+" 0\r\n\r\nSUB "+long+" 1\r\nPUB x 1\r\n3\r\n")
	defer conn.Close()
	expect(t, sub, "1", "2", "3")
	if got := s[0].status(); got.Dropped["malformed"] != 2 || !got.Links[0].Up {
		t.Errorf("a dropped %v, with the links %+v", got.Dropped, got.Links)
	}
}

func TestBadRequestsGetClearErrors(t *testing.T) {
	s := newSite(t, "a")
	for _, c := range [][3]string{
		{api.SubjectSub, `{`, "cannot be read"},
		{api.SubjectSub, `{"subject":"a","deliver":"b","colour":1}`, `unknown field "colour"`},
		{api.SubjectSub, `{"subject":"a..b","deliver":"b"}`, "empty token"},
		{api.SubjectSub, `{"subject":"a","deliver":"nobody"}`, "subscribe to an inbox"},
		{api.SubjectTrace, `{"subject":"a","since":"yesterday"}`, "positive duration"},
		{api.SubjectFlush, `{"subjects":["a"],"priority":11}`, "0 to 9"},
		{api.Prefix + "NOPE", ``, "has no $WEIR.API.NOPE"},
	} {
		reply, err := s.nc.Request(c[0], []byte(c[1]), patience)
		must(t, err)
		if refusal := api.Refusal(reply.Data); refusal == nil || !strings.Contains(refusal.Message, c[2]) {
			t.Errorf("%s %s got %s, want an error with %q", c[0], c[1], reply.Data, c[2])
		}
	}
}

func TestGarbageOnALinkIsRefusedAndStopsNothingElse(t *testing.T) {
	s := line(t, "a", "b")
	sub := s[1].subscribe("x")
	future := wire.Wrap(nil, "s", 1, &wire.Frame{QmEvent: wire.Bytes(&wire.QMEvent{
		Kind: &wire.QMEvent_Hello{Hello: &wire.Hello{Protocol: 9, OldestProtocol: 8, Name: "future"}},
	})})
	for garbage, logged := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":                                              "not the NATS leaf protocol",
		strings.Repeat("\x00\xff", 50_000):                                    "a line exceeds",
		"CONNECT {\"lang\":\"go\"}\r\n":                                       "should use the --listen address",
		"CONNECT {}\r\nLMSG w 999999999\r\n":                                  "exceeds the limit",
		"CONNECT {}\r\nLMSG w 5\r\n\xff\xff???\r\n":                           "no CloudEvent",
		fmt.Sprintf("CONNECT {}\r\nLMSG w %d\r\n%s\r\n", len(future), future): "upgrade the older one",
	} {
		conn, err := net.Dial("tcp", s[0].LinkAddr())
		must(t, err)
		must(t, conn.SetDeadline(time.Now().Add(patience)))
		_, _ = io.WriteString(conn, garbage) // it may hang up before the end
		if _, err := io.ReadAll(conn); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the node did not hang up on %.30q", garbage)
		}
		must(t, conn.Close())
		s[0].awaitLog(logged)
	}
	s[0].publish("x", []byte("1"))
	expect(t, sub, "1")
}

func TestAPortInUseIsAClearError(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	for _, flag := range []string{"listen", "link-listen", "http"} {
		address := func(key string) string {
			if key == flag {
				return taken.Addr().String()
			}
			return "127.0.0.1:0"
		}
		_, err := Start(context.Background(), Config{
			Listen: address("listen"), LinkListen: address("link-listen"), HTTP: address("http"), Logger: slog.New(slog.DiscardHandler),
		})
		for _, want := range []string{taken.Addr().String(), "in use", "--" + flag} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
	}
}

func TestStatusSaysWhyAPeerGivesNoLink(t *testing.T) {
	other := newSite(t, "other")
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, closed.Close())
	s := newSite(t, "a", strings.TrimPrefix(other.URL(), "nats://"), closed.Addr().String())
	eventually(t, "it names both problems", func() bool {
		problems := strings.Join(s.status().Problems, "\n")
		return strings.Contains(problems, "that is a NATS port") && strings.Contains(problems, "is a node running there")
	})
}

// A link is a NATS leaf connection: an unmodified server can be its other end.
func TestANATSServerJoinsTheLinkPortAsALeaf(t *testing.T) {
	s := newSite(t, "a")
	target, err := url.Parse("nats-leaf://" + s.LinkAddr())
	must(t, err)
	stock, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true,
		LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{target}}}},
	})
	must(t, err)
	stock.Start()
	defer stock.WaitForShutdown()
	defer stock.Shutdown()
	nc, err := nats.Connect("", nats.InProcessServer(stock))
	must(t, err)
	defer nc.Close()
	sub, err := nc.SubscribeSync(linkSubject)
	must(t, err)
	eventually(t, "the leaf has a's interest", func() bool { return stock.NumLeafNodes() == 1 && stock.GlobalAccount().Interest(linkSubject) == 2 })

	must(t, nc.Publish(linkSubject, wire.Wrap(nil, "s", 1, &wire.Frame{Probe: true})))
	for acked := false; !acked; {
		var frame wire.Frame
		must(t, wire.Unwrap(next(t, sub).Data, &frame))
		acked = frame.Acked == 1
	}
}

package leaf

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
)

const testMaxPayload = 2 * bufferBytes

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

// seen is an Op that outlives the next Read.
type seen struct {
	kind                                      Kind
	subject, reply, header, body, queue, text string
	members                                   int
}

func see(op Op) seen {
	return seen{
		kind: op.Kind, subject: string(op.Subject), reply: string(op.Reply), header: string(op.Header), body: string(op.Body),
		queue: string(op.Queue), text: string(op.Text), members: op.Members,
	}
}

// trickle is a stream that comes in chunks. Each Read of it stands for a wait.
type trickle struct {
	rest         []byte
	chunk, waits int
}

func (s *trickle) Read(p []byte) (int, error) {
	if s.waits++; len(s.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.rest[:min(s.chunk, len(s.rest))])
	s.rest = s.rest[n:]
	return n, nil
}

// readAll reads up to the first error, and says whether a Read waited though Ready had been true.
func readAll(stream []byte, chunk int) (ops []seen, waitedWhenReady bool, err error) {
	source := &trickle{rest: stream, chunk: chunk}
	r := NewReader(source, testMaxPayload)
	for op := new(Op); ; ops = append(ops, see(*op)) {
		waits, ready := source.waits, r.Ready()
		err := r.Read(op)
		if waitedWhenReady = waitedWhenReady || ready && source.waits > waits; err != nil {
			return ops, waitedWhenReady, err
		}
	}
}

var wellFormed = map[string]seen{
	"LMSG a.b 2\r\nhi\r\n":               {kind: Msg, subject: "a.b", body: "hi"},
	"lmsg\ta  r \t0 \r\n\r\n":            {kind: Msg, subject: "a", reply: "r"},
	"RMSG a + r q1 q2 4\r\n\r\n\r\n\r\n": {kind: Msg, subject: "a", reply: "r", body: "\r\n\r\n"},
	"LMSG a | q 1\r\nx\r\n":              {kind: Msg, subject: "a", body: "x"},
	"HMSG a r 2 5\r\nhhbbb\r\n":          {kind: Msg, subject: "a", reply: "r", header: "hh", body: "bbb"},
	"LS+ a.>\r\n":                        {kind: Sub, subject: "a.>"},
	"LS+ a q 12\r\n":                     {kind: Sub, subject: "a", queue: "q", members: 12},
	"LS- a\r\n":                          {kind: Unsub, subject: "a"},
	"LS- a q\r\n":                        {kind: Unsub, subject: "a", queue: "q"},
	"INFO {\"a\": 1} \r\n":               {kind: Info, text: `{"a": 1}`},
	"connect {}\n":                       {kind: Connect, text: "{}"},
	PingLine:                             {kind: Ping},
	PongLine:                             {kind: Pong},
	"+OK\r\n":                            {kind: OK},
	"-ERR 'Stale Connection'\r\n":        {kind: Err, text: "'Stale Connection'"},
}

func TestReadKnowsEachOperation(t *testing.T) {
	for stream, want := range wellFormed {
		if got, _, err := readAll([]byte(stream), 1); len(got) != 1 || got[0] != want || !errors.Is(err, io.EOF) {
			t.Errorf("%q: got %+v, %v; want %+v", stream, got, err, want)
		}
	}
}

func TestReadRefusesWhatIsNotTheProtocol(t *testing.T) {
	for _, stream := range []string{
		"\r\n", "GET / HTTP/1.1\r\n", "PUB a 1\r\nx\r\n", "LMSG\r\n", "LMSG 1\r\n", "LMSG a -1\r\n", "LMSG a x\r\n",
		"LMSG a 99999999999999999999\r\n", "LMSG a 131073\r\n", "LMSG a 1\r\nxyz\r\n", "HMSG a 1\r\n", "HMSG a 3 2\r\nxy\r\n",
		"HMSG a x 2\r\nxy\r\n", "LS+\r\n", "LS+ a q\r\n", "LS+ a q x\r\n", "LS- a q 1 2\r\n",
		"INFO " + strings.Repeat("x", MaxLineBytes) + "\r\n", strings.Repeat("x", 2*bufferBytes),
	} {
		if got, _, err := readAll([]byte(stream), bufferBytes); len(got) > 0 || !errors.Is(err, ErrProtocol) || len(err.Error()) > 200 {
			t.Errorf("%.40q: got %d operations and %.300v, want a short ErrProtocol", stream, len(got), err)
		}
	}
}

func TestEveryCutOfAnOperationIsNeitherReadyNorRead(t *testing.T) {
	for stream := range wellFormed {
		for cut := range len(stream) + 1 {
			r := NewReader(strings.NewReader(PingLine+stream[:cut]), testMaxPayload)
			var op Op
			if err := r.Read(&op); err != nil {
				t.Fatal(err)
			}
			ready := r.Ready()
			if err, whole := r.Read(&op), cut == len(stream); ready != whole || (err == nil) != whole {
				t.Errorf("%q of %q: Ready is %v, and Read says %v", stream[:cut], stream, ready, err)
			}
		}
	}
}

func TestGreetingsRoundTrip(t *testing.T) {
	want := Greeting{ID: "id", Name: "two\r\nlines", Headers: true, LeafURLs: []string{}, MaxPayload: 7, Weir: 1}
	for _, kind := range []Kind{Info, Connect} {
		ops, _, _ := readAll(AppendGreeting(nil, kind, want), 1)
		var got Greeting
		if len(ops) != 1 || ops[0].kind != kind || json.Unmarshal([]byte(ops[0].text), &got) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want kind %d with %+v", ops, kind, want)
		}
	}
}

func TestWhatIsWrittenIsReadHoweverItIsCut(t *testing.T) {
	words := rapid.SampledFrom([]string{"a", "plant.tank.1", "+", "|", "12", "größe"})
	payloads := rapid.Custom(func(t *rapid.T) []byte {
		size := rapid.SampledFrom([]int{0, 0, 1, 2, 40, 700, bufferBytes - 2, bufferBytes - 1}).Draw(t, "size")
		return bytes.Repeat([]byte("\r\nPING\r\n\x00"), size/9+1)[:size]
	})
	rapid.Check(t, func(t *rapid.T) {
		var stream []byte
		var want []seen
		for range rapid.IntRange(1, 8).Draw(t, "count") {
			word := words.Draw(t, "subject")
			switch rapid.IntRange(0, 5).Draw(t, "kind") {
			case 4:
				stream, want = AppendSub(stream, word), append(want, seen{kind: Sub, subject: word})
			case 5:
				stream, want = AppendErr(stream, word), append(want, seen{kind: Err, text: "'" + word + "'"})
			default:
				m := Message{
					Subject: word, Reply: rapid.OneOf(rapid.Just(""), words).Draw(t, "reply"), Queues: rapid.SliceOfN(words, 0, 3).Draw(t, "queues"),
					Header: payloads.Draw(t, "header"), Body: payloads.Draw(t, "body"),
				}
				stream = AppendMsg(stream, m)
				want = append(want, seen{kind: Msg, subject: word, reply: m.Reply, header: string(m.Header), body: string(m.Body)})
			}
		}
		got, waited, err := readAll(stream, rapid.SampledFrom([]int{7, 50, 1460, 1 << 20}).Draw(t, "chunk"))
		if !reflect.DeepEqual(got, want) || !errors.Is(err, io.EOF) {
			t.Fatalf("read %d operations and then %v; want the %d that were written", len(got), err, len(want))
		}
		if waited {
			t.Fatal("Ready was true, but Read waited")
		}
	})
}

func FuzzRead(f *testing.F) {
	for stream := range wellFormed {
		f.Add([]byte(PingLine+stream+stream), uint8(10))
	}
	f.Add([]byte(PingLine+" LMSG w 100\r\n"), uint8(200))
	f.Add([]byte(PingLine+"LMSG w\r100\r\nxx"), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, chunk uint8) {
		want, _, wantErr := readAll(stream, bufferBytes)
		got, waitedWhenReady, err := readAll(stream, int(chunk)+1)
		if waitedWhenReady {
			t.Error("Read waited, though Ready was true")
		}
		if !reflect.DeepEqual(got, want) || errors.Is(err, ErrProtocol) != errors.Is(wantErr, ErrProtocol) {
			t.Errorf("in chunks got %+v, %v; at once %+v, %v", got, err, want, wantErr)
		}
	})
}

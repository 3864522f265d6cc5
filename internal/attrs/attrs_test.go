package attrs

import (
	"errors"
	"go/scanner"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/qos"
)

func block(lines ...string) string { return "NATS/1.0\r\n" + strings.Join(lines, "\r\n") + "\r\n\r\n" }

// reading is the result of Read, in a form that compares and prints.
type reading struct {
	source, id, traceparent, data string
	hasTime                       bool
	offer                         qos.Offer
}

var readCases = map[string]struct {
	header, body string
	before       qos.Offer
	want         reading
	err          error
}{
	"a bare payload keeps the topic's offer": {
		body: "21.5", before: qos.Offer{Priority: 4},
		want: reading{data: "21.5", offer: qos.Offer{Priority: 4}},
	},
	"binary, in any letter case, over the topic's offer": {
		header: block("CE-SpecVersion: 1.0", "Ce-Source: //tank", "ce-ID:7", "ce-time: 2030-01-02T15:04:05Z",
			"CE-PRIORITY:  9 ", "ce-maxlatency: 50ms", "ce-supersede: true"),
		body: "x", before: qos.Offer{Priority: 1, Validity: time.Minute},
		want: reading{
			source: "//tank", id: "7", hasTime: true, data: "x",
			offer: qos.Offer{Priority: 9, MaxLatency: 50 * time.Millisecond, Validity: time.Minute, Supersede: true},
		},
	},
	"percent-encoding is undone, and a stray % stays": {
		header: block("ce-source: tank%201+%C3%A4", "ce-id: 100%", "ce-validity: 5%C2%B5s"),
		want:   reading{source: "tank 1+ä", id: "100%", offer: qos.Offer{Validity: 5 * time.Microsecond}},
	},
	"other headers are no attributes": {
		header: block("priority: 9", "ce_priority: 9", "ce-: 9", "ce-confidentialityx: a", "ce-time:", "no colon"),
	},
	"the traceparent header beats the attribute after it": {
		header: block("TraceParent: hop", "ce-traceparent: origin"), want: reading{traceparent: "hop"},
	},
	"the traceparent header beats the attribute before it": {
		header: block("ce-traceparent: origin", "traceparent: hop"), want: reading{traceparent: "hop"},
	},
	"structured": {
		body: ` {"specversion":"1.0","source":"tank\u00e4%20","id":"7","time":"2030-01-02T15:04:05Z","traceparent":"p",
			"priority":9,"validity":"2s","supersede":true,"maxlatency":null,"data":{"priority":1}}`,
		want: reading{
			source: "tankä%20", id: "7", hasTime: true, traceparent: "p", data: `{"priority":1}`,
			offer: qos.Offer{Priority: 9, Validity: 2 * time.Second, Supersede: true},
		},
	},
	"the body of a binary event is only data": {
		header: block("ce-specversion: 1.0"), body: `{"specversion":"1.0","priority":9}`,
		want: reading{data: `{"specversion":"1.0","priority":9}`},
	},
	"JSON that only holds an event is none": {
		body: `{"inner":{"specversion":"1.0"},"priority":9}`, want: reading{data: `{"inner":{"specversion":"1.0"},"priority":9}`},
	},
	"broken JSON is only data": {
		body: `{"specversion":"1.0","priority":9`, want: reading{data: `{"specversion":"1.0","priority":9`},
	},
	"a refused event is still named": {
		header: block("ce-priority: high", "ce-delivery: at-most-once", "ce-id: 7"), want: reading{id: "7"}, err: qos.ErrMalformed,
	},
	"a structured event is refused too": {
		body: `{"specversion":"1.0","id":"7","validity":2}`, want: reading{id: "7"}, err: qos.ErrMalformed,
	},
	"the longest name is read": {
		header: block("CE-Confidentiality: no such group"), err: qos.ErrMalformed,
	},
}

func TestRead(t *testing.T) {
	for name, c := range readCases {
		t.Run(name, func(t *testing.T) {
			offer := c.before
			a, err := Read([]byte(c.header), []byte(c.body), &offer)
			got := reading{source: string(a.Source), id: string(a.ID), traceparent: string(a.Traceparent), data: string(a.Data), hasTime: len(a.Time) > 0, offer: offer}
			if !reflect.DeepEqual(got, c.want) || !errors.Is(err, c.err) {
				t.Errorf("got %+v, %v; want %+v, %v", got, err, c.want, c.err)
			}
		})
	}
}

// qosStrings are the string literals of package qos, among which are the names that it acts on.
func qosStrings(t *testing.T) []string {
	paths, _ := filepath.Glob("../../qos/*.go") // the pattern is well formed
	var found []string
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		var s scanner.Scanner
		s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
		for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
			if kind == token.STRING {
				found = append(found, text[1:len(text)-1])
			}
		}
	}
	if !slices.Contains(found, "priority") {
		t.Fatal("the source of package qos was not found")
	}
	return found
}

func TestOfferedListsWhatAnOfferActsOn(t *testing.T) {
	const nonsense = "?"
	for _, name := range append(qosStrings(t), offered[:]...) {
		var direct, read qos.Offer
		err := direct.Set(name, nonsense)
		acts := err != nil || !reflect.ValueOf(direct).IsZero()
		if listed := slices.Contains(offered[:], name); listed != acts {
			t.Errorf("%q: listed is %v, but that Set acts on it is %v", name, listed, acts)
		}
		if !acts {
			continue
		}
		if _, got := Read([]byte(block("ce-"+name+": "+nonsense)), nil, &read); (got == nil) != (err == nil) || !reflect.DeepEqual(read, direct) {
			t.Errorf("%q in a header: got %+v, %v; want %+v, %v", name, read, got, direct, err)
		}
	}
}

func TestAppendOpenHeader(t *testing.T) {
	for from, want := range map[string]string{
		"":                                     "NATS/1.0\r\n",
		"NATS/1.0 503\r\n\r\n":                 "NATS/1.0 503\r\n",
		block("a:1", "omit: 2", "b:  x: y "):   "NATS/1.0\r\na: 1\r\nb: x: y\r\n",
		"junk\na: 1\n: no name\nno colon\nb:2": "NATS/1.0\r\na: 1\r\nb: 2\r\n",
	} {
		got := AppendOpenHeader([]byte("kept "), []byte(from), func(name []byte) bool { return string(name) == "omit" })
		if string(got) != "kept "+want {
			t.Errorf("%q: got %q, want %q", from, got, "kept "+want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readCases {
		f.Add(c.header, c.body)
	}
	f.Fuzz(func(t *testing.T, header, body string) {
		h, b := []byte(header), []byte(body)
		var offer, again qos.Offer
		_, err := Read(h, b, &offer)
		if string(h) != header || string(b) != body {
			t.Error("Read changed the message")
		}
		if err != nil && !errors.Is(err, qos.ErrMalformed) && !errors.Is(err, qos.ErrUnsupported) {
			t.Errorf("the error %q is of no known kind", err)
		}
		if offer.Priority < qos.MinPriority || offer.Priority > qos.MaxPriority || offer.Validity < 0 || offer.MaxLatency < 0 {
			t.Errorf("the offer %+v is out of range", offer)
		}
		rewritten := AppendOpenHeader(nil, h, func([]byte) bool { return false })
		if _, errAgain := Read(rewritten, b, &again); (errAgain == nil) != (err == nil) || !reflect.DeepEqual(again, offer) {
			t.Errorf("rewritten, it offers %+v, %v; want %+v, %v", again, errAgain, offer, err)
		}
	})
}

func FuzzOmittedHeadersStayOut(f *testing.F) {
	f.Add("NATS/1.0\r\nWeir-Node: x\r\na: b\r\n\r\n")
	f.Add("NATS/1.0\rWeir-Node: x\na:\rWeir-Node:y\n:\n")
	f.Fuzz(func(t *testing.T, header string) {
		omit := func(name []byte) bool { return string(name) == "Weir-Node" }
		rewritten := AppendOpenHeader(nil, []byte(header), omit)
		for name := range Headers(rewritten) {
			if omit(name) {
				t.Errorf("%q keeps the header", rewritten)
			}
		}
		if found, _ := Read([]byte(header), nil, nil); found.Bytes != len(header) || 2*found.Count > len(header) || len(rewritten) > 2*len(header)+16 {
			t.Errorf("%d bytes count as %d in %d headers, and are rewritten as %d", len(header), found.Bytes, found.Count, len(rewritten))
		}
	})
}

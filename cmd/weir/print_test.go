package main

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

func TestPrintableEscapesWhatSteersATerminal(t *testing.T) {
	got := printable("é \"q\" \x1b[2J\r\n\t\u009b\u202e\xff")
	if want := `é "q" \x1b[2J\r\n\t\u009b\u202e\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProgressLine(t *testing.T) {
	got := progressLine(1200, 512<<10, 2<<20, 1234*time.Millisecond)
	if want := "1200 events sent in 1.2s, 25% of 2 MiB"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStatusTables(t *testing.T) {
	var out strings.Builder
	printStatus(&out, api.Status{
		Credentials: &api.Credentials{Authority: "weir-0a1b2c3d", NotAfter: time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC), Revocations: 3},
		Node:        "a", UptimeSeconds: 61.5, Labels: map[string]string{"site": "\x1bx"},
		Problems: []string{"two nodes are named b"},
		Dropped:  map[string]uint64{"expired": 0, "shed": 7},
		Withheld: map[string]uint64{"filtered": 98, "rejected": 0, "thinned": 3},
		Events:   api.Events{Redundant: 5, Stored: 12, Deferred: 1},
		Store:    &api.Store{UsedBytes: 3 << 20, QuotaBytes: 1 << 30, Backlog: 9, IDs: 12},
		Durable: []api.Durable{{
			Name: "log", Node: "c", Subject: "x.>", State: api.DurableUnreachable, Backlog: 9, Bytes: 900,
			OldestSeconds: 75, ExpiresSeconds: 1206000, Lost: map[string]uint64{"expired": 2}, Held: "no route",
		}},
		Links: []api.Link{
			{
				Peer: "b", State: api.LinkUp, DelayMS: 20.12, BitsPerSecond: 9_710_000, BandwidthKnown: true, Address: "host:1", QueuedEvents: 2, QueuedBytes: 2048,
				Queues: []api.Queue{{Priority: 1, Events: 2, Bytes: 2048, OldestMS: 1500}},
			},
			{Peer: "c", State: api.LinkDown, Cost: 10},
		},
		Routes:  []api.Route{{To: "c", Path: []string{"a", "b", "c"}, DelayMS: 25, Cost: 2, Degraded: true}},
		Latency: []api.Latency{{Priority: 9, Count: 100, SumMS: 2100, Buckets: [15]uint64{4: 98, 5: 1, 14: 1}}},
	})
	want := `node           a, up for 1m1s
credentials    of authority weir-0a1b2c3d, until 2030-01-02T15:04:05Z, with revocation list 3
labels         site=\x1bx
subscriptions  0 local, 0 remote
events         0 taken, 0 unwanted, 0 relayed, 0 delivered, 0 late, 0 missing, 5 redundant
guaranteed     12 stored, 1 deferred
store          3 MiB of 1 GiB used, a backlog of 9, 12 ids remembered
withheld       98 filtered, 3 thinned
dropped        7 shed
problem        two nodes are named b

LINK  STATE  DELAY    BANDWIDTH    COST  QUEUED     SENT     RECEIVED  ADDRESS
b     up     20.1 ms  9.71 Mbit/s  0     2 (2 KiB)  0 (0 B)  0 (0 B)   host:1
c     down   -        -            10    0 (0 B)    0 (0 B)  0 (0 B)

QUEUE FOR  PRIORITY  QUEUED     OLDEST
b          1         2 (2 KiB)  1.50 s

ROUTE TO  DELAY    COST  PATH
c         25.0 ms  2     a > b > c (degraded)

DURABLE  NODE  SUBJECT  STATE        BACKLOG  STORED HERE  OLDEST  EXPIRES IN  LOST       HELD
log      c     x.>      unreachable  9        900 B        1m15s   13d23h      2 expired  no route

PRIORITY  DELIVERED  MEAN LATENCY  P99
9         100        21.0 ms       <= 50.0 ms
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestTraceOfADroppedEvent(t *testing.T) {
	var out strings.Builder
	printTrace(&out, api.TracedEvent{
		Time: time.Unix(0, 0), Subject: "x", Source: "/s", ID: "1\n", Priority: 1, LatencyMS: 2001,
		Outcome: api.OutcomeDropped, Reason: "expired", Detail: "its validity ran out",
		Hops: []api.Hop{{Node: "a", To: "b", WaitMS: 0.2, TransitMS: 20}, {Node: "b", To: "c", WaitMS: 1980}},
	})
	want := `1970-01-01T00:00:00.000Z  x  priority 1  dropped (expired) after 2.00 s
  source /s  id 1\n
  a > b  waited 0.2 ms  crossed in 20.0 ms
  b > c  waited 1.98 s  dropped (expired): its validity ran out
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestWhyTable(t *testing.T) {
	var out strings.Builder
	printWhy(&out, api.WhyReply{
		Name: "gauges", Node: "c", Subject: "x.*", Require: api.Require{"where": "value > 3", "sources": "1"},
		Verdicts: []api.Verdict{
			{Source: "/1", Subject: "x.y", Node: "a", State: "delivering", Rule: "app", Reason: "it is the best", Path: []string{"a", "b", "c"}, Delivered: 12, Late: 2},
			{Source: "/\x1b", Subject: "x.y", Node: "d", State: "rejected", Rule: "gd", Reason: "no route"},
		},
	})
	want := `subscription  gauges, to x.* at node c
--sources     1
--where       value > 3

SUBJECT  SOURCE  PATH         DELIVERED    STATE       RULE  REASON
x.y      /1      a > b > c    12 (2 late)  delivering  app   it is the best
x.y      /\x1b   none from d  0            rejected    gd    no route
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestWhyShowsAClustersDurableSubscriptionAsNoPool(t *testing.T) {
	var out strings.Builder
	printWhy(&out, api.WhyReply{
		Name: "log", Node: "a", Subject: "x", Require: api.Require{"delivery": "at-least-once", "share": api.ClusterShare(api.ClusterPrefix+"7", "log")},
		Pool: &api.PoolStatus{Pool: api.Pool{Workers: api.MaxWorkers}, Others: []api.Pool{{Name: "log", Node: "b"}}},
	})
	want := `subscription  log, to x at node a
--delivery    at-least-once
cluster       it was made through one, and follows the active node
also at       node b

`
	if !strings.HasPrefix(out.String(), want) {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
}

func TestVerdictLine(t *testing.T) {
	for want, v := range map[string]client.Verdict{
		"/1 on x.y from node a: standby (rule net): it is farther": {Source: "/1", Subject: "x.y", Node: "a", State: qos.Standby, Rule: qos.Net, Reason: "it is farther"},
		"x.*: no publisher": {Subject: "x.*", State: qos.Rejected, Rule: qos.GD, Reason: "no publisher"},
	} {
		if got := verdictLine(v); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

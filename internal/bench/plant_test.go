//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// plant is a line of three processes. Sensors publish CloudEvents at its first, each on a subject of its
// own. At its last, each unit of sensors has a subscription, whose filter wants nine readings in ten.
type plant struct {
	b              *testing.B
	nodes          []*testproc.Node
	sensors, units int
	publisher      *bare
	// Of the readings that were sent, some are wanted, and of those some have arrived.
	sent, wanted int
	arrived      atomic.Int64
	header, body []byte
}

// subscribers is the number of connections that the subscriptions are spread over.
const subscribers = 10

// startLine starts processes of which each dials the next, with no emulator.
func startLine(b *testing.B, names ...string) []*testproc.Node {
	nodes := make([]*testproc.Node, len(names))
	for i := len(nodes) - 1; i >= 0; i-- {
		if nodes[i] = testproc.NewNode(b, names[i]); i+1 < len(nodes) {
			testproc.JoinDirectly(nodes[i], nodes[i+1])
		}
		nodes[i].Start()
	}
	testproc.AwaitRoutes(nodes...)
	return nodes
}

func startPlant(b *testing.B, sensors, units int) *plant {
	p := &plant{b: b, nodes: startLine(b, "field", "relay", "control"), sensors: sensors, units: units}
	for first := range subscribers {
		c := dialBare(b, p.nodes[2].URL(), "_INBOX.ready")
		for unit := first; unit < units; unit += subscribers {
			fmt.Fprintf(c.out, "SUB _INBOX.%d u%[1]d\r\n", unit)
			c.request(api.SubjectSub, "_INBOX.ready",
				fmt.Appendf(nil, `{"subject":"plant.u%d.*","deliver":"_INBOX.%[1]d","require":{"where":"value >= 10 && unit == \"bar\""}}`, unit))
		}
		for unit := first; unit < units; unit += subscribers {
			if _, reply, err := c.next(); err != nil || !bytes.HasPrefix(reply, []byte(`{"ok":true`)) {
				b.Fatalf("got %s, %v", reply, err)
			}
		}
		go func() {
			for _, _, err := c.next(); err == nil; _, _, err = c.next() {
				p.arrived.Add(1)
			}
		}()
	}
	p.publisher = dialBare(b, p.nodes[0].URL())
	return p
}

// send has the next sensors publish, in an order that keeps those of one unit apart.
func (p *plant) send(count int) {
	now := time.Now().UTC().Format(time.RFC3339Nano)
	for end := p.sent + count; p.sent < end; p.sent++ {
		sensor, round := p.sent%p.sensors, p.sent/p.sensors
		subject := "plant.u" + strconv.Itoa(sensor%p.units) + ".s" + strconv.Itoa(sensor/p.units)
		value := (sensor/p.units + sensor%p.units + 7*round) % 100
		if value >= 10 {
			p.wanted++
		}
		p.header = fmt.Appendf(p.header[:0], "NATS/1.0\r\nce-specversion: 1.0\r\nce-type: sensor.reading\r\nce-source: /sensors/%d\r\n"+
			"ce-id: %d\r\nce-time: %s\r\nce-datacontenttype: application/json\r\n\r\n", sensor, round, now)
		p.body = fmt.Appendf(p.body[:0], `{"value":%d.%03d,"unit":"bar"}`, value, p.sent%997)
		fmt.Fprintf(p.publisher.out, "HPUB %s %d %d\r\n%s%s\r\n", subject, len(p.header), len(p.header)+len(p.body), p.header, p.body)
	}
	check(p.b, p.publisher.out.Flush())
}

// pace spreads readings evenly over time, to the millisecond.
func (p *plant) pace(count, perSecond int) {
	first, began := p.sent, time.Now()
	for p.sent < first+count {
		time.Sleep(time.Millisecond)
		p.send(first + min(count, int(time.Since(began).Seconds()*float64(perSecond))) - p.sent)
	}
}

// flood sends readings as fast as they arrive, with too few on their way to fill a queue.
func (p *plant) flood(count int) {
	const batch, onTheWay = 1000, 8000
	for ; count > 0; count -= batch {
		p.send(min(count, batch))
		if p.await(p.wanted-onTheWay) > 0 {
			p.b.Fatalf("%d of %d readings came", p.arrived.Load(), p.wanted)
		}
	}
}

// await returns how many of so many readings have not arrived, once all have or no more do.
func (p *plant) await(count int) (missing int) {
	for last, lastAt := int64(-1), time.Now(); ; time.Sleep(time.Millisecond) {
		arrived := p.arrived.Load()
		if arrived > last {
			last, lastAt = arrived, time.Now()
		}
		if missing = max(count-int(arrived), 0); missing == 0 || time.Since(lastAt) > testmesh.Patience/4 {
			return missing
		}
	}
}

func cpuOf(nodes []*testproc.Node) (used time.Duration) {
	for _, n := range nodes {
		used += n.CPU()
	}
	return used
}

// megabytesOf adds up the most that each has had resident.
func megabytesOf(nodes ...*testproc.Node) (sum float64) {
	for _, n := range nodes {
		sum += float64(n.PeakRSS()) / 1e6
	}
	return sum
}

func kill(nodes []*testproc.Node) {
	for _, n := range nodes {
		n.Kill()
	}
}

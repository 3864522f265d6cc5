//go:build linux

package crash

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

func TestSoak(t *testing.T) {
	t.Parallel()
	// With no duration it only shows that the soak works, and hurries through a few faults.
	duration, pause := 4*time.Second, 300*time.Millisecond
	if text := os.Getenv("WEIR_SOAK"); text != "" {
		var err error
		duration, err = time.ParseDuration(text)
		must(t, err)
		pause = 3 * time.Second
	}
	p := startPlant(t, "")
	p.startTraffic()
	// These are never restarted: a publisher's node, a relay, and a subscriber's.
	steady := []*testproc.Node{p.pump, p.carrier, p.control}
	p.addSoakFaults(steady)
	p.usage = usage{}
	for start := time.Now(); time.Since(start) < duration; p.check() {
		p.pause(pause)
		p.usage.measure(t, steady...)
		p.deal()
		p.pause(pause)
		if p.repair(0.6); p.count%4 == 0 {
			p.lookout.search()
		}
	}
	if p.finish(); duration >= flatAfter {
		p.usage.expectFlat(t, steady...)
	} else {
		t.Logf("a run of less than %v cannot tell whether memory and goroutines stay flat", flatAfter)
	}
}

func (p *plant) addSoakFaults(steady []*testproc.Node) {
	p.addCuts()
	for _, l := range p.links {
		p.add("slow "+l.name, func() { l.SetShape(netem.Shape{Delay: 150 * time.Millisecond, BitsPerSecond: 64_000}) })
	}
	for _, n := range p.nodes {
		ifUp := func(act func()) func() {
			return func() {
				if n.Up() {
					act()
				}
			}
		}
		if !slices.Contains(steady, n) {
			p.addKills(n)
			p.add("stop "+n.Name, ifUp(n.Stop))
		}
		p.add("freeze "+n.Name, ifUp(func() { n.Freeze() }))
		p.add("reload "+n.Name, ifUp(func() { n.HangUp() }))
		p.add("cut off "+n.Name, func() { p.cutOff(n) })
		p.add("drop the clients of "+n.Name, func() { p.atWires(n, (*wire).cut) })
		p.add("crash the clients of "+n.Name, func() { p.atWires(n, (*wire).cutAndCrash) })
		// The home must refuse to move the confidential query to an outsider.
		p.add("move operators to "+n.Name, func() { p.move(n.Name) })
	}
	p.add("let operators go", func() { p.move("") })
	for _, n := range steady {
		p.add("visit "+n.Name, func() { p.visit(n) })
	}
}

func (p *plant) atWires(n *testproc.Node, act func(*wire)) {
	for _, w := range p.wires {
		if w.node == n {
			act(w)
		}
	}
}

// briefly runs what may well fail among the faults, beside them. The history could not tell its outcome by the seed.
func (p *plant) briefly(act func(context.Context)) {
	p.publishing.Go(func() {
		ctx, cancel := context.WithTimeout(p.ctx, 5*time.Second)
		defer cancel()
		act(ctx)
	})
}

func (p *plant) move(to string) {
	for _, query := range plantQueries {
		p.briefly(func(ctx context.Context) {
			if nc, err := p.control.Connect(); err == nil {
				defer nc.Close()
				_, _ = api.Call[api.QuerySummary](ctx, nc, api.SubjectQueryMove, api.QueryMoveRequest{Name: query, Operator: "work", Node: to})
			}
		})
	}
}

// visit brings clients that subscribe for a moment, each in a way of its own, and then vanish. They must leave nothing behind.
func (p *plant) visit(n *testproc.Node) {
	for i := range 10 {
		w, need := &wire{node: n, ctx: p.ctx}, qos.Requirement{Where: fmt.Sprint("value % 50 == 0 && value > ", p.count*10+i)}
		p.briefly(func(ctx context.Context) {
			c, err := client.Connect("127.0.0.1:0", nats.SetCustomDialer(w), nats.Token(p.readerToken), nats.NoReconnect())
			if err != nil {
				return
			}
			defer c.Close()
			defer w.cut()
			if _, err := c.Subscribe(ctx, "plant.>", client.WithRequirement(need)); err == nil {
				<-ctx.Done()
			}
		})
	}
}

//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/netem"
)

const (
	replayPerSecond  = 1000
	capturePerSecond = "5000"
	probeToken       = ".bench-probe"
)

// sensorsScenario counts the bytes of real readings. Each log plays for the scenario's length.
func sensorsScenario(name, where string, link netem.Shape) scenario {
	return scenario{
		name: name, group: "bytes", aim: fewBytes, link: link, length: 0.15, run: replay,
		weight: 0.33, // the best compression goes alone, lest it starve the others into batching
		takes:  func(s system) bool { return s.isWeir() || s.product == natsLeaf && s.tier != general },
		lacks: func(t *tools) string {
			if len(t.sensorLogs()) == 0 {
				return "--sensors names no folder of .csv or .dat files"
			}
			return ""
		},
		tables: []table{{name, "Real readings, 1,000 a second, " + where, []column{
			{"bytes_per_event", "bytes on the link for each, both ways"}, {"least_bytes_per_event", "in the best log"},
			{"most_bytes_per_event", "in the worst"}, {"sent", "sent"}, {"lost", "lost"},
		}, judgeBytes}},
	}
}

func (t *tools) sensorLogs() (paths []string) {
	entries, _ := os.ReadDir(t.sensors) // the scenario is then skipped
	for _, e := range entries {
		if slices.Contains([]string{".csv", ".dat"}, filepath.Ext(e.Name())) {
			paths = append(paths, filepath.Join(t.sensors, e.Name()))
		}
	}
	return paths
}

// recordings are the first events that `weir pub --csv --split` sends for each log. All systems carry the same.
func (t *trial) recordings() ([][]message, error) {
	t.tools.recording.Lock()
	defer t.tools.recording.Unlock()
	if t.tools.recorded != nil {
		return t.tools.recorded, nil
	}
	studio := &trial{ctx: t.ctx, tools: t.tools, dir: t.dir, duration: t.duration, network: direct{}}
	defer studio.close()
	b, err := startWeir(studio)
	if err != nil {
		return nil, err
	}
	var all [][]message
	for i, path := range t.tools.sensorLogs() {
		events, err := b.record(path, fmt.Sprintf("%s.pump%d", plant, i+1))
		if err != nil {
			return nil, err
		}
		all = append(all, events)
	}
	t.tools.recorded = all
	return all, nil
}

func (b *natsBrokers) record(path, subject string) ([]message, error) {
	ctx, cancel := context.WithTimeout(b.ctx, setupPatience)
	defer cancel()
	events := make(chan message, max(int(b.duration.Seconds()*replayPerSecond), 1))
	to := &sink{inspect: func(subject, payload []byte, attributeBytes int) {
		if bytes.HasSuffix(subject, []byte(probeToken)) {
			return
		}
		payload = bytes.Clone(payload)
		select {
		case events <- message{string(subject), payload[:attributeBytes-len("\r\n")], payload[attributeBytes:]}:
		default:
			cancel()
		}
	}}
	if _, err := connectUnder(b.trial, b, subject, to); err != nil {
		return nil, err
	}
	pub := exec.CommandContext(ctx, b.tools.programs[weir], "pub", subject, "--csv", path, "--split", "--rate", capturePerSecond, "-s", b.clients[plant])
	pub.Env = []string{}
	if said, err := pub.CombinedOutput(); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		return nil, fmt.Errorf("publishing %s: %w: %s", path, err, said)
	}
	if ctx.Err() == nil { // the log is short, and its end may be on the way
		if _, _, err := b.awaitArrivals(to, math.MaxInt64); err != nil {
			return nil, err
		}
	}
	if len(events) == 0 {
		return nil, fmt.Errorf("%s gave no event; take it out of --sensors", path)
	}
	recorded := make([]message, len(events))
	for i := range recorded {
		recorded[i] = <-events
	}
	return recorded, nil
}

// connectUnder is for all the subjects under one. It returns once they cross the link.
func connectUnder(t *trial, b brokers, subject string, to *sink) (publisher, error) {
	client, err := b.connect(channel{load.Stream{Subject: subject + ".>"}, plant}, to)
	if err != nil {
		return nil, err
	}
	return client, t.probe(to, client, newEvents(load.Stream{Subject: subject + probeToken}))
}

func replay(t *trial) ([]result, error) {
	logs, err := t.recordings()
	if err != nil {
		return nil, err
	}
	if _, err := t.emulate(); err != nil {
		return nil, err
	}
	b, err := t.startBrokers()
	if err != nil {
		return nil, err
	}
	var to sink
	client, err := connectUnder(t, b, plant.String(), &to)
	if err != nil {
		return nil, err
	}
	t.ready()
	carried := func() int64 { both := t.network.carried(); return both[plant] + both[control] }
	var perEvent []figure
	var sent, delivered int64
	atStart := carried()
	for _, events := range logs {
		before := carried()
		to.arrived.Store(0)
		if err := t.publishEvenly(client, events); err != nil {
			return nil, err
		}
		arrived, _, err := t.awaitArrivals(&to, int64(len(events)))
		if err != nil {
			return nil, err
		}
		perEvent = append(perEvent, figure(carried()-before)/figure(max(arrived, 1)))
		sent, delivered = sent+int64(len(events)), delivered+arrived
	}
	return []result{{Figures: figures{
		"bytes_per_event":       figure(carried()-atStart) / figure(max(delivered, 1)),
		"least_bytes_per_event": slices.Min(perEvent), "most_bytes_per_event": slices.Max(perEvent),
		"sent": figure(sent), "lost": figure(sent - delivered),
	}}}, nil
}

func (t *trial) publishEvenly(client publisher, events []message) error {
	return pace(lasting(time.Hour), replayPerSecond, func() bool { return len(events) == 0 || t.ctx.Err() != nil }, func(count int) error {
		count = min(count, len(events))
		for _, m := range events[:count] {
			client.publish(m)
		}
		events = events[count:]
		return client.flush()
	})
}

func judgeBytes(weir row, peers rows) []verdict {
	ratio := func(target string, compressed bool, met func(figure) bool) verdict {
		rivals := peers.of(func(s system) bool { return compressed == (s.tier != uncompressed) })
		return against(target, rivals, lowest("bytes_per_event"), func(best row) (bool, string) {
			r := weir.median("bytes_per_event") / best.median("bytes_per_event")
			return met(r) && weir.median("lost") == 0, fmt.Sprintf("%v%% of %s, with %v lost", 100*r, best.system.name(), weir.median("lost"))
		})
	}
	return []verdict{
		ratio("At most a fifth of an uncompressed leaf link's bytes", false, func(r figure) bool { return r <= 0.2 }),
		ratio("Fewer than a compressed one's", true, func(r figure) bool { return r < 1 }),
	}
}

//go:build linux

package main

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/weir-mesh/weir/internal/mqtt/packet"
)

// zenohSource is the program of Zenoh's routers and clients.
//
//go:embed zenoh/peer.c
var zenohSource string

const (
	zenohReady = `(?m)^ready$`
	// frameHeadBytes is what stands before a payload on a client's pipe: its length, and a count of messages.
	frameHeadBytes = 8
)

type zenohBrokers struct {
	*trial
	clients [2]string
}

func startZenoh(t *trial) (b *zenohBrokers, err error) {
	b = &zenohBrokers{trial: t}
	b.clients, err = t.startOnFreePorts(func(at site, a addresses) error {
		_, err := t.spawn(at, b.command("router", b.routerConfig(a)), zenohReady)
		return err
	})
	return b, err
}

// command takes settings as KEY=JSON5.
func (b *zenohBrokers) command(role string, settings []string, args ...string) *exec.Cmd {
	// Nothing may find a way round the link.
	common := []string{"scouting/multicast/enabled=false", "scouting/gossip/enabled=false", "transport/shared_memory/enabled=false"}
	if b.system.tier != defaults {
		common = append(common, "timestamping/enabled=false", "transport/link/tx/queue/size/data=16", "transport/link/tx/queue/size/background=16")
	}
	return exec.Command(b.tools.programs[zenoh], append([]string{role, strings.Join(append(common, settings...), "\n")}, args...)...)
}

func (b *zenohBrokers) routerConfig(a addresses) []string {
	settings, socket, links := []string{`mode="router"`}, "", []string{""}
	switch {
	case b.system.tier == defaults:
	case b.aim == fewBytes:
		settings = append(settings, "transport/unicast/compression/enabled=true")
	case b.aim == promptAlarms:
		links = []string{"?prio=0-2", "?prio=3-7"}
		settings = append(settings, "transport/unicast/max_links=2", "transport/unicast/compression/enabled=true")
		if b.system.tier == general { // the backlog stays where priorities count; a throttled publisher leaves none
			socket, settings = "#so_sndbuf=8192", append(settings, "transport/link/tx/batch_size=4096")
		}
	}
	settings = append(settings, fmt.Sprintf(`listen/endpoints=["tcp/%s","tcp/%s%s"]`, a.clients, a.link, socket))
	if a.hub == "" {
		return settings
	}
	for i, priorities := range links {
		links[i] = fmt.Sprintf(`"tcp/%s%s%s"`, a.hub, priorities, socket)
	}
	// The router then opens its links one by one before it is ready. Opened at once, they sometimes carry nothing.
	return append(settings, "connect/exit_on_failure=true", "connect/endpoints=["+strings.Join(links, ",")+"]")
}

// zenohClient feeds a publishing process.
type zenohClient struct {
	pipe    io.Writer
	pending []byte
}

func (b *zenohBrokers) connect(c channel, to *sink) (publisher, error) {
	switch {
	case b.system.tier == defaults || b.aim != promptAlarms:
		return b.open(c, "plain", to)
	case c.urgent():
		return b.open(c, "urgent", to)
	default:
		return b.open(c, "background", to)
	}
}

func (b *zenohBrokers) open(c channel, manner string, to *sink) (*zenohClient, error) {
	client := func(at site, role string, args ...string) *exec.Cmd {
		settings := []string{`mode="client"`, fmt.Sprintf(`connect/endpoints=["tcp/%s"]`, b.clients[at])}
		return b.command(role, settings, append([]string{packet.Topic(c.Subject)}, args...)...)
	}
	role := "subscribe"
	if to.inspect == nil {
		role = "count"
	}
	arrivals, stdout, err := b.pipe()
	if err != nil {
		return nil, err
	}
	stdin, feed, err := b.pipe()
	if err != nil {
		return nil, err
	}
	subscriber, publisher := client(c.from.other(), role), client(c.from, "publish", manner)
	subscriber.Stdout, publisher.Stdin = stdout, stdin
	_, subscriberErr := b.spawn(c.from.other(), subscriber, zenohReady)
	_, publisherErr := b.spawn(c.from, publisher, zenohReady)
	b.running.Go(func() { readFrames(arrivals, to) })
	return &zenohClient{pipe: feed}, cmp.Or(subscriberErr, publisherErr)
}

func (b *zenohBrokers) pipe() (from, into *os.File, err error) {
	if from, into, err = os.Pipe(); err == nil {
		b.atEnd(func() { from.Close(); into.Close() })
	}
	return from, into, err
}

func (c *zenohClient) publish(m message) { c.repeat(m, 1) }

func (c *zenohClient) repeat(m message, count int) {
	out := binary.NativeEndian.AppendUint32(c.pending, uint32(len(m.attributes)+len(m.data)))
	c.pending = append(append(binary.NativeEndian.AppendUint32(out, uint32(count)), m.attributes...), m.data...)
}

func (c *zenohClient) flush() error {
	_, err := c.pipe.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

// readFrames returns when the pipe ends.
func readFrames(pipe io.Reader, to *sink) {
	for in := bufio.NewReaderSize(pipe, socketBytes); ; {
		head, err := in.Peek(frameHeadBytes)
		if err != nil {
			return
		}
		size, count := binary.NativeEndian.Uint32(head), binary.NativeEndian.Uint32(head[4:])
		frame, err := in.Peek(frameHeadBytes + int(size))
		if err != nil {
			return
		}
		if to.inspect != nil {
			to.inspect(nil, frame[frameHeadBytes:], 0)
		}
		to.arrived.Add(int64(count))
		_, _ = in.Discard(len(frame)) // it has them
	}
}

// flood has the publishing process repeat each message, so that the pipe costs Zenoh nothing.
func (b *zenohBrokers) flood(c channel, cloudEvents bool, to *sink) (func(int) error, error) {
	client, err := b.open(c, "blocking", to)
	events := newEvents(c.Stream)
	return func(count int) error {
		m := events.next()
		if !cloudEvents {
			m.attributes = nil
		}
		client.repeat(m, count)
		return client.flush()
	}, err
}

//go:build linux

package main

import (
	"fmt"
	"math"
	"net"
	"os/exec"
	"strings"
	"time"
)

// ackTime is allowed for the brokers to turn an acknowledgement into the next message.
const ackTime = 4 * time.Millisecond

type mosquittoBrokers struct {
	*trial
	clients [2]string
}

func startMosquitto(t *trial) (b *mosquittoBrokers, err error) {
	b = &mosquittoBrokers{trial: t}
	b.clients, err = t.startOnFreePorts(func(at site, a addresses) error {
		path, err := t.file(at.String()+".conf", b.config(a))
		if err == nil {
			_, err = t.spawn(at, exec.Command(t.tools.programs[mosquitto], "-c", path), `mosquitto version \S+ running`)
		}
		return err
	})
	return b, err
}

func (b *mosquittoBrokers) config(a addresses) string {
	// Started by root it would change its user, and so no longer die with this process.
	lines := []string{"user root", "allow_anonymous true"}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	tier, bulkQoS := b.system.tier, 0
	switch {
	case tier == defaults:
	case b.aim == manyMessages || b.aim == fewBytes:
		add("max_queued_messages 10000000")
	case b.aim == lowLatency || tier == general:
		add("set_tcp_nodelay true")
	default:
		// The bridge raises the clients' QoS 0 to 1, which gives it a window.
		add("set_tcp_nodelay true\nupgrade_outgoing_qos true\nmax_inflight_messages %d", b.window())
		add("max_queued_messages 1") // version 2.0.11 lets what is queued overrun the window
		bulkQoS = 1
	}
	for _, address := range []string{a.clients, a.link} {
		host, port, _ := net.SplitHostPort(address) // it is a listener's
		add("listener %s %s", port, host)
	}
	bridge := func(name, topics string, qos int) {
		if a.hub != "" {
			add("connection %s\naddress %s\ncleansession true\nnotifications false\nrestart_timeout 1", name, a.hub)
			add("topic %[1]s/%[3]s out %[4]d\ntopic %[2]s/%[3]s in %[4]d", plant, control, topics, qos)
		}
	}
	if b.aim == promptAlarms && tier != defaults {
		bridge("alarms", "tank/#", 0)
		bridge("bulk", "pump/#", bulkQoS)
	} else {
		bridge("all", "#", 0)
	}
	return strings.Join(lines, "\n") + "\n"
}

// window is the number of bulk events that fill the round trip, one that is being sent,
// and a queue that keeps the link busy and delays an alarm by a quarter of the link's delay.
func (b *mosquittoBrokers) window() int {
	inFlight := 2*b.link.Delay + ackTime + b.link.Delay/4
	return int(math.Round(bulkCapacity(b.link, bulkChannel(plant, b.link).eventBytes())*inFlight.Seconds())) + 1
}

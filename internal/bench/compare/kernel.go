//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

const (
	bufferBytes = 256 << 10
	// travellingPackets bounds a wire. It is far more than the delay holds.
	travellingPackets = 4096
	mtuBytes          = 1500
)

// kernelScenario is the first full link over real TCP, with a congestion control and a share of the packets lost each way.
func kernelScenario(congestion string, lossPercent int) scenario {
	name := fmt.Sprintf("%s-loss%d", congestion, lossPercent)
	title := fmt.Sprintf("A full link over real TCP (%s), with %d%% loss: %s", congestion, lossPercent, describe(uplink))
	return scenario{
		name: name, group: "tcp", optIn: true, link: uplink, length: 2, weight: weightOf(uplink), takes: ofTiers(tuned),
		lacks: func(*tools) string {
			for _, program := range []string{"ip", "tc", "nft"} {
				if _, err := exec.LookPath(program); err != nil || os.Geteuid() != 0 {
					return "it needs root, iproute2 and nftables"
				}
			}
			return ""
		},
		run: func(t *trial) ([]result, error) {
			k, err := t.buildKernelNetwork(congestion, lossPercent)
			if err != nil {
				return nil, err
			}
			results, err := overload(t)
			if err == nil {
				results[0].Figures["packets_lost_pct"], err = k.lostPercent(t.ctx)
			}
			return results, err
		},
		tables: []table{{name, title, append([]column{{"packets_lost_pct", "packets lost at random, %"}}, overloadColumns...),
			func(weir row, _ rows) []verdict { return []verdict{judgeAlarms(weir, uplink)} }}},
	}
}

// kernelNetwork has each site in a network namespace, and a router in a third, which has the
// bottlenecks and loses packets. Only tun devices join them, so no offload merges packets, and
// a sender learns of the bottleneck as it would of a distant one.
type kernelNetwork struct {
	sites     [2]*namespace
	router    *namespace
	delivered [2]atomic.Int64 // bytes, to each site
}

func (k *kernelNetwork) within(at site, f func() error) error { return k.sites[at].within(f) }
func (k *kernelNetwork) host(at site) string                  { return fmt.Sprintf("10.77.0.%d", at+1) }
func (k *kernelNetwork) route(address string) string          { return address }

// carried counts IP's bytes, as the bottleneck does.
func (k *kernelNetwork) carried() (counts [2]int64) {
	for _, from := range []site{plant, control} {
		counts[from] = k.delivered[from.other()].Load()
	}
	return counts
}

func (t *trial) buildKernelNetwork(congestion string, lossPercent int) (*kernelNetwork, error) {
	router, err := t.newNamespace()
	if err != nil {
		return nil, err
	}
	k := &kernelNetwork{router: router}
	for _, at := range []site{plant, control} {
		if k.sites[at], err = t.newNamespace(); err != nil {
			return nil, err
		}
		near, err := t.newTun(k.sites[at], "uplink")
		if err != nil {
			return nil, err
		}
		far, err := t.newTun(router, at.String())
		if err != nil {
			return nil, err
		}
		t.lay(near, far, 0, new(atomic.Int64))
		t.lay(far, near, t.link.Delay, &k.delivered[at])
		err = t.configure(k.sites[at], "ip link set lo up", "ip link set uplink up", "ip address add "+k.host(at)+"/32 dev uplink",
			fmt.Sprintf("ip route add %s dev uplink congctl %s", k.host(at.other()), congestion))
		if err != nil {
			return nil, err
		}
		err = t.configure(router, fmt.Sprintf("ip link set %s up", at), fmt.Sprintf("ip route add %s dev %s", k.host(at), at),
			fmt.Sprintf("tc qdisc add dev %s root tbf rate %dbit burst %d limit %d", at, t.link.BitsPerSecond, 2*mtuBytes, bufferBytes))
		if err != nil {
			return nil, err
		}
	}
	err = t.configure(router, "nft add table ip weir", "nft add chain ip weir lossy { type filter hook forward priority 0 ; }",
		fmt.Sprintf("nft add rule ip weir lossy counter numgen random mod 100 < %d counter drop", lossPercent))
	if err != nil {
		return nil, err
	}
	t.network = k
	return k, router.within(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0) })
}

// lostPercent reads the rule's counters, of the packets that came and of those that it dropped.
func (k *kernelNetwork) lostPercent(ctx context.Context) (percent figure, err error) {
	err = k.router.within(func() error {
		rules, err := output(ctx, "nft", "list", "ruleset")
		if err != nil {
			return err
		}
		parts := bytes.Split([]byte(rules), []byte("counter packets "))
		if len(parts) != 3 {
			return fmt.Errorf("nft lists no two counters: %s", rules)
		}
		came, _ := leadingNumber(parts[1])
		dropped, _ := leadingNumber(parts[2])
		percent = 100 * figure(dropped) / figure(max(came, 1))
		return nil
	})
	return percent, err
}

func (t *trial) configure(n *namespace, commands ...string) error {
	return n.within(func() error {
		for _, command := range commands {
			words := strings.Fields(command)
			if _, err := output(t.ctx, words[0], words[1:]...); err != nil {
				return err
			}
		}
		return nil
	})
}

// lay makes a wire from one tun device to another. It carries each packet after the delay, until they close.
func (t *trial) lay(from, to *os.File, delay time.Duration, carriedBytes *atomic.Int64) {
	type packet struct {
		due  time.Time
		size int
		data [mtuBytes]byte
	}
	travelling := make(chan packet, travellingPackets)
	t.running.Go(func() {
		defer close(travelling)
		for p := new(packet); ; travelling <- *p {
			var err error
			if p.size, err = from.Read(p.data[:]); err != nil {
				return
			}
			p.due = time.Now().Add(delay)
		}
	})
	t.running.Go(func() {
		var p packet
		for p = range travelling {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data[:p.size]); err == nil {
				carriedBytes.Add(int64(p.size))
			}
		}
	})
}

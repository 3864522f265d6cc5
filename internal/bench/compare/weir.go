//go:build linux

package main

import "os/exec"

// startWeir gives the nodes their addresses and nothing else.
func startWeir(t *trial) (*natsBrokers, error) {
	b := &natsBrokers{trial: t}
	var peer []string
	for _, at := range []site{control, plant} {
		host := t.network.host(at)
		args := []string{"node", "--name", at.String(), "--listen", loopback + ":0", "--link-listen", host + ":0", "--http", "off"}
		if host != loopback {
			args = append(args, "--insecure") // plain TCP, as the peers have it
		}
		addresses, err := t.spawn(at, exec.Command(t.tools.programs[weir], append(args, peer...)...), `msg=ready .*nats=nats://(\S+) .*link=(\S+)\s`)
		if err != nil {
			return nil, err
		}
		if b.clients[at] = addresses[0]; at == control {
			peer = []string{"--peer", t.network.route(addresses[1])}
		}
	}
	return b, nil
}

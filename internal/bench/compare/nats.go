//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"strings"
)

// natsAccounts give alarms a leaf connection of their own. Each has one user, of its name.
var natsAccounts = []string{"alarms", "bulk"}

func startNATS(t *trial) (brokers, error) {
	b := &natsBrokers{trial: t, accounts: t.aim == promptAlarms && t.system.tier != defaults}
	var hub string
	for _, at := range []site{control, plant} {
		path, err := t.file(at.String()+".conf", b.config(at, hub))
		if err != nil {
			return nil, err
		}
		said, err := t.spawn(at, exec.Command(t.tools.programs[natsLeaf], "-c", path),
			`(?s)leafnode connections on (\S+).*client connections on (\S+).*Server is ready`)
		if err != nil {
			return nil, err
		}
		if b.clients[at] = said[1]; at == control {
			hub = t.network.route(said[0])
		}
	}
	return b, nil
}

func (b *natsBrokers) compression() string {
	switch tier := b.system.tier; {
	case tier == general && b.aim == fewBytes:
		return "s2_better"
	case tier == tuned && b.aim == fewBytes:
		return "s2_best"
	case tier != defaults && tier != uncompressed && b.aim == promptAlarms:
		return "s2_fast"
	case tier == tuned, tier == uncompressed:
		return "off"
	default:
		return "s2_auto" // nats-server's default, which chooses by the round trip
	}
}

func (b *natsBrokers) config(at site, hub string) string {
	var accounts, remotes []string
	remote := func(login, more string) {
		if hub != "" {
			remotes = append(remotes, fmt.Sprintf(`{url: "nats://%s%s", compression: %q, first_info_timeout: "30s"%s}`, login, hub, b.compression(), more))
		}
	}
	if b.accounts {
		for _, name := range natsAccounts {
			accounts = append(accounts, fmt.Sprintf("%[1]s: {users: [{user: %[1]s, password: %[1]s}]}", name))
			remote(name+":"+name+"@", ", account: "+name)
		}
	} else {
		remote("", "")
	}
	// An advertised address would let the leaf reconnect round the emulator.
	return fmt.Sprintf(`server_name: %s
listen: "%s:-1"
accounts: {%s}
leafnodes: {listen: "%s:-1", no_advertise: true, compression: %q, authorization: {timeout: 30}, remotes: [%s]}
`, at, loopback, strings.Join(accounts, ", "), b.network.host(at), b.compression(), strings.Join(remotes, ", "))
}

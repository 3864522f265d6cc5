package broker

import (
	"cmp"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// protectionLacking says how to protect the listener that a key names, unless it is protected.
func (c Config) protectionLacking(key string) (remedy string) {
	switch {
	case key == "link-listen" && c.Creds == "":
		return "run `weir keys init DIR` and `weir keys issue DIR NODE` and give --creds DIR/NODE.creds"
	case key != "link-listen" && len(c.Users) == 0:
		return "add users to the file of -c, with hashes from `weir keys password` (--creds protects only links)"
	}
	return ""
}

func (c Config) warnOfPlainSecrets(log *slog.Logger) {
	if c.TLS != (TLS{}) || !slices.ContainsFunc(c.Users, func(u User) bool { return u.PasswordHash != "" || u.TokenHash != "" }) {
		return
	}
	for _, address := range [...]string{c.Listen, c.HTTP, cmp.Or(c.MQTT, httpOff)} {
		if address != httpOff && isOpen(address) {
			log.Warn("passwords and tokens cross the network unencrypted; add tls, with a cert and a key, to the configuration", "address", address)
		}
	}
}

// isOpen reports whether a listener can be reached from beyond this machine.
func isOpen(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return !ip.Unmap().IsLoopback() && !strings.EqualFold(host, "localhost")
}

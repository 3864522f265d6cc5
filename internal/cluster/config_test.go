package cluster

import (
	"fmt"
	"testing"
)

func TestPortsHaveTheirDefaults(t *testing.T) {
	s, err := Config{Servers: []string{"tls://token@n1", " n2:5222 ", "nats://[::1]/"}}.settled()
	got := fmt.Sprintln(s.Servers, s.Leaf, s.Token, s.secure, s.Lease)
	if want := "[n1:4222 n2:5222 [::1]:4222] [n1:7422 n2:7422 [::1]:7422] token true 3s\n"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

package identity

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"strings"
)

const (
	// MaxNameBytes bounds a node's name.
	MaxNameBytes = 63
	suffixBytes  = 3
)

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

// CheckName says what is wrong with a node's name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.80q is not a valid name; use 1 to %d letters, digits, - and _, starting with a letter or digit", name, MaxNameBytes)
	}
	return nil
}

func defaultName() string {
	host, _ := os.Hostname() // nameFor has a name for a host without one
	return nameFor(host)
}

// nameFor adds a random suffix, since cloned devices often share a host name.
func nameFor(host string) string {
	host, _, _ = strings.Cut(host, ".")
	host = strings.Trim(notInName.ReplaceAllString(host, "-"), "-_")
	if host == "" {
		host = "node"
	}
	suffix := "-" + randomHex(suffixBytes)
	return host[:min(len(host), MaxNameBytes-len(suffix))] + suffix
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	_, _ = rand.Read(b) // never fails
	return hex.EncodeToString(b)
}

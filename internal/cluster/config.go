package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/subject"
)

const (
	defaultClientPort = "4222"
	defaultLeafPort   = "7422"

	defaultLease       = 3 * time.Second
	minLease, maxLease = time.Second, 10 * time.Minute
	maxCaptures        = 64
)

// Config is broker.Cluster, which has the meanings.
type Config struct {
	Servers, Leaf         []string
	User, Password, Token string
	Creds, NKey           string
	CA, Cert, Key         string
	As                    string
	Lease                 time.Duration
	Capture               []string
}

// Check says what is wrong with a configuration, and reads no file. No error quotes a secret.
func (c Config) Check() error {
	_, err := c.settled()
	return err
}

// settings are a Config with its defaults. Servers and Leaf hold HOST:PORT, and a URL's login is in its fields.
type settings struct {
	Config
	secure bool
}

func (c Config) settled() (s settings, err error) {
	if len(c.Servers) == 0 {
		return s, errors.New("it names no server; give --cluster, or servers in the file, such as nats://10.0.0.1:4222")
	}
	s = settings{Config: c, secure: c.CA != "" || c.Cert != ""}
	s.Servers, s.Leaf, s.Lease, s.Capture = nil, nil, cmp.Or(c.Lease, defaultLease), slices.Clone(c.Capture)
	for i, text := range c.Servers {
		address, err := s.readURL(text, defaultClientPort)
		if err != nil {
			return s, fmt.Errorf("server number %d %w", i+1, err)
		}
		if s.Servers = append(s.Servers, address); len(c.Leaf) == 0 {
			host, _, _ := net.SplitHostPort(address)
			s.Leaf = append(s.Leaf, net.JoinHostPort(host, defaultLeafPort))
		}
	}
	for i, text := range c.Leaf {
		address, err := s.readURL(text, defaultLeafPort)
		if err != nil {
			return s, fmt.Errorf("leaf number %d %w", i+1, err)
		}
		s.Leaf = append(s.Leaf, address)
	}
	if s.Lease < minLease || s.Lease > maxLease {
		return s, fmt.Errorf("lease is %v; give from %v to %v", s.Lease, minLease, maxLease)
	}
	return s, cmp.Or(s.checkLogin(), checkCaptures(c.Capture))
}

// readURL words its own errors, as those of url.Parse quote the URL.
func (s *settings) readURL(text, defaultPort string) (address string, err error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(u.Host, ",;") || strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" ||
		!slices.Contains([]string{"nats", "tls", "nats-leaf"}, u.Scheme) {
		return "", fmt.Errorf("cannot be read; give one such as nats://10.0.0.1:%s or tls://nats.example.com, and percent-encode any punctuation in a password", defaultPort)
	}
	port := cmp.Or(u.Port(), defaultPort)
	if number, err := net.LookupPort("tcp", port); err != nil || number == 0 {
		return "", errors.New("has a bad port; give one from 1 to 65535")
	}
	s.secure = s.secure || u.Scheme == "tls"
	if u.User != nil {
		login := [3]string{2: u.User.Username()} // NATS takes a lone name for a token
		if password, ok := u.User.Password(); ok {
			login = [3]string{u.User.Username(), password}
		}
		if known := [3]string{s.User, s.Password, s.Token}; known != login && known != [3]string{} {
			return "", errors.New("holds a second login; give one login, which serves for every port")
		}
		s.User, s.Password, s.Token = login[0], login[1], login[2]
	}
	return net.JoinHostPort(u.Hostname(), port), nil
}

func (s settings) checkLogin() error {
	given := slices.DeleteFunc([]string{s.User, s.Token, s.Creds, s.NKey}, func(login string) bool { return login == "" })
	switch {
	case (s.User == "") != (s.Password == ""):
		return errors.New("user and password go together; give both")
	case len(given) > 1:
		return errors.New("it has several logins; give one of user and password, token, creds and nkey")
	case (s.Cert == "") != (s.Key == ""):
		return errors.New("cert and key go together; give both")
	}
	return nil
}

func checkCaptures(patterns []string) error {
	if len(patterns) > maxCaptures {
		return fmt.Errorf("capture has more than %d subjects; use wildcards", maxCaptures)
	}
	for i, pattern := range patterns {
		if err := subject.CheckPattern(pattern); err != nil {
			return fmt.Errorf("capture: %w", err)
		}
		if isClustersOwn(pattern) || isInbox(pattern) || isAPI(pattern) {
			return fmt.Errorf("capture: no event is kept on %q, which is NATS's or the node's own; name other subjects", pattern)
		}
		if j := slices.IndexFunc(patterns[:i], func(other string) bool { return subject.Overlap(other, pattern) }); j >= 0 {
			return fmt.Errorf("capture: %q overlaps %q; keep the wider one", pattern, patterns[j])
		}
	}
	return nil
}

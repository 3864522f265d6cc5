package adapter

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = time.Hour
	leastEvery     = 10 * time.Millisecond
)

// Config is broker.Adapter, which describes its fields.
type Config struct {
	Name        string
	Poll, Push  string
	Subject     string
	User        string
	Headers     map[string]string
	CA          string
	Timeout     time.Duration
	Every       time.Duration
	ChangesOnly bool
	Require     qos.Requirement
	Structured  bool
	DeadLetter  string
}

// Durable reports whether events wait for it in the store.
func (c Config) Durable() bool { return c.Require.Delivery != qos.AtMostOnce }

// Check says what is wrong, and quotes neither the URL nor a header's value, which may be secret.
func (c Config) Check() error {
	if err := identity.CheckName(c.Name); err != nil {
		return fmt.Errorf("an adapter's name: %w", err)
	}
	check := c.checkPoll
	if c.Push != "" {
		check = c.checkPush
	}
	if err := cmp.Or(c.checkEndpoint(), check()); err != nil {
		return fmt.Errorf("the adapter %s: %w", c.Name, err)
	}
	return nil
}

func (c Config) checkEndpoint() error {
	u, err := url.Parse(c.Poll + c.Push)
	switch {
	case (c.Poll == "") == (c.Push == ""):
		return errors.New("it needs one URL; give either poll or push")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Fragment, "@"):
		return errors.New("its URL cannot be read; give one such as https://historian.example/events, and percent-encode any punctuation in a password")
	case c.CA != "" && u.Scheme != "https":
		return errors.New("it has a ca, and its URL is not https; use https, or remove the ca")
	case c.Timeout < 0 || c.Timeout > maxTimeout:
		return fmt.Errorf("timeout is %v; give a positive duration of %v at most", c.Timeout, maxTimeout)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("a header has a bad name; give headers such as {Authorization: Bearer TOKEN}, with a space after the colon")
		case !httpguts.ValidHeaderFieldValue(c.Headers[name]):
			return fmt.Errorf("the header %s holds a control character; give one line", name)
		case slices.Contains([]string{"content-type", "content-length", "transfer-encoding", "connection"}, strings.ToLower(name)):
			return fmt.Errorf("the header %s is set by the node; remove it", name)
		}
	}
	return nil
}

func (c Config) checkPoll() error {
	switch {
	case c.Require != qos.Requirement{} || c.Structured || c.DeadLetter != "":
		return errors.New("requirements, structured and dead-letter are for push; remove them, and give the subject its QoS in topics")
	case c.Every < leastEvery:
		return fmt.Errorf("poll needs to know how often; give every, of %v at least", leastEvery)
	}
	return checkOutlet(c.Subject)
}

func checkOutlet(name string) error {
	if !natsevent.CanBeKept(name) || strings.HasPrefix(name, "$WEIR.") {
		return fmt.Errorf("the subject %.200q is NATS's or the node's own; publish on another", name)
	}
	return subject.CheckLiteral(name)
}

func (c Config) checkPush() error {
	need := c.Require
	if err := cmp.Or(subject.CheckPattern(c.Subject), need.Check()); err != nil {
		return err
	}
	if need.Where != "" {
		if _, err := filter.CompileCondition(need.Where); err != nil {
			return fmt.Errorf("where: %w", err)
		}
	}
	switch {
	case c.ChangesOnly || c.Every != 0 || need.Share != "":
		return errors.New("changes-only and a period of polling are for poll, and a share for a pool; remove them, and thin with every or deadband")
	case !natsevent.CanBeKept(c.Subject):
		return fmt.Errorf("the subject %.200q is NATS's or the node's own; push another", c.Subject)
	case c.Durable() && (need.MaxRate != 0 || need.MaxBandwidth != 0 || need.Every != 0 || need.Deadband != 0 || need.Sources != 0 || need.Order == qos.ByTime || need.Slack != 0):
		return errors.New("with a delivery guarantee it must get every event; remove max-rate, max-bandwidth, every, deadband, sources, slack and the order by time, or delivery")
	case c.DeadLetter == "":
		return nil
	case subject.Matches(c.Subject, c.DeadLetter):
		return fmt.Errorf("its dead-letter %s is within its own subject, so it would push them again; choose another", c.DeadLetter)
	}
	return checkOutlet(c.DeadLetter)
}

// trust is nil for the system's authorities.
func (c Config) trust() (*tls.Config, error) {
	if c.CA == "" {
		return nil, nil
	}
	authorities, err := os.ReadFile(c.CA)
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if err != nil || !config.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("the adapter %s: its ca, %.80q, cannot be read or holds no certificate; give a PEM file that this user may read", c.Name, c.CA)
	}
	return config, nil
}

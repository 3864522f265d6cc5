package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/telemetry"
)

// ErrConfig is wrapped by every error that a bad configuration causes.
var ErrConfig = errors.New("bad configuration")

const (
	defaultListen         = "127.0.0.1:4222"
	defaultHTTP           = "127.0.0.1:8422"
	httpOff               = "off"
	defaultLinkQueueBytes = 16 << 20
	minLinkQueueBytes     = 2 << 20 // holds the largest event, and others beside it
	storeOff              = "off"
	defaultStoreBytes     = 1 << 30
	minStoreBytes         = 1 << 20
	defaultDurableExpiry  = 14 * day
	maxDurableExpiry      = 10 * 365 * day
	day                   = 24 * time.Hour

	// These keep a node's description small enough for a thin link.
	maxGroups          = 64
	maxLabels          = 64
	maxLabelValueBytes = 256

	// maxNameLength is for a label's key and a user's name. As a count in their expressions it would take megabytes.
	maxNameLength = 128

	maxConfiguredCost = 1_000_000
)

var (
	hostNameSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*\.?$`)
	labelKeySyntax = regexp.MustCompile(`^[\pL\pN][\pL\pN_./-]*$`)
)

// Check finds what [Start] would refuse in a config, in the files that it names and in the OTEL_*
// variables. It opens no port, and neither reads nor writes the store. An error wraps [ErrConfig].
func (c Config) Check() error {
	c, err := c.checked()
	if err != nil {
		return err
	}
	c.Store = ""
	c.takeOpenGroups()
	_, ofCreds := loadCredentials(&c, time.Now())
	_, ofTLS := c.TLS.load()
	if err := cmp.Or(ofCreds, ofTLS, telemetry.CheckEnv(c.Logger)); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if _, err := c.newAdapters(c.Logger); err != nil {
		return err
	}
	if _, err := c.newAttachment(); err != nil {
		return err
	}
	warnOfForeignTopics(c, c.Logger)
	c.warnOfPlainSecrets(c.Logger)
	return nil
}

// checked returns a valid copy with every default filled in but Name, which
// the store may hold.
func (c Config) checked() (Config, error) {
	c.Listen = cmp.Or(c.Listen, defaultListen)
	c.HTTP = cmp.Or(c.HTTP, defaultHTTP)
	if strings.EqualFold(c.HTTP, httpOff) {
		c.HTTP = httpOff
	}
	if strings.EqualFold(c.MQTT, httpOff) {
		c.MQTT = ""
	}
	c.Limits.LinkQueueBytes = cmp.Or(c.Limits.LinkQueueBytes, defaultLinkQueueBytes)
	if strings.EqualFold(c.Store, storeOff) {
		c.Store = ""
	}
	c.Limits.StoreBytes = cmp.Or(c.Limits.StoreBytes, defaultStoreBytes)
	c.Limits.DurableExpiry = cmp.Or(c.Limits.DurableExpiry, defaultDurableExpiry)
	c.Horizon, c.Probe = new(*cmp.Or(c.Horizon, new(mesh.DefaultHorizon))), cmp.Or(c.Probe, mesh.DefaultProbe)
	c.Limits.fillForClients()
	c.Users = cloneUsers(c.Users)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Peers, c.Groups, c.Labels, c.Topics = slices.Clone(c.Peers), slices.Clone(c.Groups), maps.Clone(c.Labels), slices.Clone(c.Topics)
	c.LinkCosts = maps.Clone(c.LinkCosts)

	err := cmp.Or(
		checkNodeName(c.Name),
		checkEach(c.Users, checkUser),
		c.checkTLS(),
		c.checkListeners(),
		checkEach(c.Peers, checkPeer),
		c.checkLinkCosts(),
		mesh.CheckHorizon(*c.Horizon),
		mesh.CheckProbe(c.Probe),
		checkEach(c.Groups, checkGroup),
		checkLabels(c.Labels),
		c.checkRestrictions(),
		checkEach(c.Topics, checkTopic),
		c.checkGuaranteesHaveStore(),
		c.checkAdapters(),
		c.checkCluster(),
		checkLinkQueue(int64(c.Limits.LinkQueueBytes)),
		checkStoreQuota(c.Limits.StoreBytes),
		checkDurableExpiry(c.Limits.DurableExpiry),
		c.Limits.checkForClients(),
	)
	if err != nil {
		return Config{}, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return c, nil
}

// checkEach checks each item, given those before it.
func checkEach[T any](items []T, check func(item T, earlier []T) error) error {
	for i, item := range items {
		if err := check(item, items[:i]); err != nil {
			return err
		}
	}
	return nil
}

func checkNodeName(name string) error {
	if err := identity.CheckName(name); name != "" && err != nil {
		return fmt.Errorf("name: %w", err)
	}
	return nil
}

func (c Config) checkListeners() error {
	takenBy := map[string]string{}
	for _, l := range []struct{ key, address string }{{"listen", c.Listen}, {"link-listen", c.LinkListen}, {"http", c.HTTP}, {"mqtt", c.MQTT}} {
		if l.address == "" || l.key == "http" && l.address == httpOff {
			continue
		}
		_, port, err := splitAddress(l.key, l.address)
		switch {
		case err != nil:
			return err
		case !c.Insecure && isOpen(l.address) && c.protectionLacking(l.key) != "":
			return fmt.Errorf("%s %s is open beyond this machine, and nothing authenticates it; %s, or use 127.0.0.1:%d, or add --insecure on a network that you trust",
				l.key, l.address, c.protectionLacking(l.key), port)
		case port != 0 && takenBy[l.address] != "":
			return fmt.Errorf("%s and %s are both %s; give each its own port", takenBy[l.address], l.key, l.address)
		case slices.Contains(c.Peers, l.address) && port != 0 && l.key == "link-listen":
			return fmt.Errorf("peer %s is this node's own link-listen; name another node's", l.address)
		}
		takenBy[l.address] = l.key
	}
	return nil
}

func splitAddress(key, address string) (host string, port uint16, err error) {
	refuse := func(fault string) (string, uint16, error) {
		return "", 0, fmt.Errorf("%s %.80q %s", key, address, fault)
	}
	if scheme, rest, isURL := strings.Cut(address, "://"); isURL {
		rest = rest[strings.LastIndex(rest, "@")+1:]
		address = scheme + "://" + rest // keeps a password out of the log
		return refuse(fmt.Sprintf("is a URL; leave out %.20s:// and give HOST:PORT", scheme))
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return refuse("is not HOST:PORT; give both, such as 127.0.0.1:7422 or [::1]:7422")
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return refuse("has a bad port; give a number up to 65535")
	}
	if _, err := netip.ParseAddr(host); err != nil && host != "" && (!hostNameSyntax.MatchString(host) || strings.Trim(host, "0123456789.") == "") {
		return refuse("has a bad host; give an IP address or a host name")
	}
	return host, uint16(number), nil
}

func checkPeer(address string, earlier []string) error {
	host, port, err := splitAddress("peer", address)
	ip, _ := netip.ParseAddr(host)
	switch {
	case err != nil:
		return err
	case host == "" || ip.IsUnspecified() || port == 0:
		return fmt.Errorf("peer %q cannot be dialled; give the other node's host, and the port of its link-listen", address)
	case slices.ContainsFunc(earlier, func(other string) bool { return strings.EqualFold(other, address) }):
		return fmt.Errorf("peer %s is given twice; remove one", address)
	}
	return nil
}

func (c Config) checkLinkCosts() error {
	for _, peer := range slices.Sorted(maps.Keys(c.LinkCosts)) {
		if err := checkLinkCost(peer, c.LinkCosts[peer]); err != nil {
			return err
		}
	}
	return nil
}

func checkLinkCost(peer string, cost int64) error {
	if identity.CheckName(peer) != nil {
		return fmt.Errorf("link-cost names %.80q, which cannot be a node; give the neighbour's name, not its address", peer)
	}
	if cost < 0 || cost > maxConfiguredCost {
		return fmt.Errorf("link-cost of %s is %d; give a whole number from 0 to %d", peer, cost, maxConfiguredCost)
	}
	return nil
}

func checkGroup(name string, earlier []string) error {
	switch err := group.Check(name); {
	case err != nil:
		return err
	case slices.Contains(earlier, name):
		return fmt.Errorf("group %s is given twice; remove one", name)
	case len(earlier) >= maxGroups:
		return fmt.Errorf("the node has more than %d groups; give fewer", maxGroups)
	}
	return nil
}

func checkLabels(labels map[string]string) error {
	for i, key := range slices.Sorted(maps.Keys(labels)) {
		if err := checkLabel(key, labels[key], i); err != nil {
			return err
		}
	}
	return nil
}

func checkLabel(key, value string, earlier int) error {
	switch {
	case !labelKeySyntax.MatchString(key) || utf8.RuneCountInString(key) > maxNameLength:
		return fmt.Errorf("the label %.80q has a bad key; use 1 to 128 letters, digits and _ . / -, starting with a letter or digit", key)
	case len(value) > maxLabelValueBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf("the label %s is %.80q; give one line of UTF-8, of %d bytes at most", key, value, maxLabelValueBytes)
	case earlier >= maxLabels:
		return fmt.Errorf("the node has more than %d labels; give fewer", maxLabels)
	}
	return nil
}

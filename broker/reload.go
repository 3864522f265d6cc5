package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/stream/engine"
)

var errLoginsSwitched = errors.New("a node that runs without users cannot be given any, nor one with users lose them all; restart it")

// Reload takes up the labels, the open groups and the restrictions of a config, and ignores the rest of it.
// Operators that no longer fit the node move. If the config is wrong, the error wraps [ErrConfig] and nothing changes.
func (n *Node) Reload(config Config) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	next, err := Config{Name: n.Name(), Logger: n.log, Labels: config.Labels, Groups: config.Groups, Restrictions: config.Restrictions}.checked()
	if err != nil {
		return err
	}
	c := n.core
	c.enter()
	defer c.leave()
	if c.draining {
		return fmt.Errorf("nothing is reloaded: %w", errDraining)
	}
	c.setProfile(next)
	return nil
}

// Reconfigure takes a whole config, as `weir node` does on SIGHUP. Beside what [Node.Reload] takes up, it replaces
// the peers, the topics and the users. The clients of a user that is gone or has changed are disconnected. So are the
// publishers that know the topics, if a guarantee or a confidentiality has changed. All other clients stay.
// Any other change needs a restart, and is logged. After an error nothing has changed.
func (n *Node) Reconfigure(config Config) error {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	if n.closing {
		return fmt.Errorf("nothing is reloaded: %w", errDraining)
	}
	config.Logger = n.log
	if err := config.Check(); err != nil {
		return err
	}
	config, _ = config.checked() // Check has passed it
	next, err := n.given.withReloadable(config)
	if err != nil {
		return err
	}
	c := n.core
	users, err := c.prepareUsers(next.Users)
	if err != nil {
		return err
	}
	var stamper *access.Stamper
	if slices.ContainsFunc(next.Topics, func(t Topic) bool { return t.MaxPriority != nil }) {
		stamper = access.NewStamper(loadStampKey(next.Store, n.log))
	}

	// Nothing fails from here on.
	changed := changedPromises(n.given.Topics, next.Topics)
	var misled map[*room]map[string]bool
	c.replaceUsers(users, func() {
		if c.stamper == nil {
			c.stamper = stamper
		}
		c.intake, misled = newIntake(next.Topics, c.intake.sampler, c.intake.rand), c.misledBy(changed)
		c.setProfile(config)
	})
	publishers := n.server.disconnectOwners(misled)
	n.links.SetPeers(next.Peers)
	n.given = next
	n.log.Info("reloaded labels, open groups, restrictions, peers, topics and users",
		"peers", len(next.Peers), "topics", len(next.Topics), "users", len(next.Users), "users_logged_out", len(users.ended), "publishers_disconnected", publishers)
	config.Name = cmp.Or(config.Name, n.Name())
	next.Name = n.Name()
	if keys := next.differences(config); len(keys) > 0 {
		n.log.Warn("some changes need a restart, and have no effect until then", "keys", strings.Join(keys, ","))
	}
	return nil
}

// setProfile needs a turn.
func (c *core) setProfile(config Config) {
	config.Creds = "" // or takeOpenGroups would change the groups
	profile := profileOf(config, config.takeOpenGroups())
	c.labels = config.Labels
	c.mesh.WithQueries(c.now, func(e *engine.Engine) { e.SetProfile(c.now, profile) })
}

// withReloadable is the config that a node runs by once it has taken up next.
func (c Config) withReloadable(next Config) (Config, error) {
	if (len(c.Users) == 0) != (len(next.Users) == 0) {
		return c, fmt.Errorf("%w: %w", ErrConfig, errLoginsSwitched)
	}
	c.Peers, c.Topics, c.Users = next.Peers, next.Topics, next.Users
	c, err := c.checked()
	if err != nil {
		return c, fmt.Errorf("%w (that is by the keys which the node was started with, and which only a restart changes)", err)
	}
	return c, nil
}

// differences names the keys that only a restart takes up, and in which two checked configs differ.
func (c Config) differences(next Config) (keys []string) {
	closed := func(groups []string) []string {
		return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(groups), group.IsOpen)))
	}
	for key, same := range map[string]bool{
		"name":        c.Name == next.Name,
		"listen":      c.Listen == next.Listen,
		"link-listen": c.LinkListen == next.LinkListen,
		"link-cost":   maps.Equal(c.LinkCosts, next.LinkCosts),
		"horizon":     *c.Horizon == *next.Horizon,
		"probe":       c.Probe == next.Probe,
		"http":        c.HTTP == next.HTTP,
		"mqtt":        c.MQTT == next.MQTT,
		"store":       c.Store == next.Store,
		"group":       slices.Equal(closed(c.Groups), closed(next.Groups)),
		"creds":       c.Creds == next.Creds,
		"tls":         c.TLS == next.TLS,
		"insecure":    c.Insecure == next.Insecure,
		"compress":    c.NoCompression == next.NoCompression,
		"adapters":    reflect.DeepEqual(c.Adapters, next.Adapters),
		"cluster":     reflect.DeepEqual(c.Cluster, next.Cluster),
		"limits":      c.Limits == next.Limits,
		"log-format":  c.LogJSON == next.LogJSON,
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

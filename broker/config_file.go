package broker

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/schemas"
)

var configSchema = sync.OnceValues(func() (*yamldoc.Schema, error) { return yamldoc.Compile(schemas.ConfigSchema()) })

// LoadConfig reads a YAML or JSON file, whose keys are the flags of `weir node`
// and users, tls, topics, limits and restrictions. What the file leaves out stays zero. An error wraps
// [ErrConfig], and gives the line.
func LoadConfig(path string) (Config, error) {
	var (
		c    Config
		text bytes.Buffer
	)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		c, err = readConfig(io.TeeReader(file, &text))
	}
	if fault, ok := errors.AsType[*yamldoc.Error](err); ok {
		return Config{}, fmt.Errorf("%w: %s:%d: %w", ErrConfig, path, fault.Line, fault.Err)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%w: %w; give the path of a YAML file that this user may read", ErrConfig, err)
	}
	if c.Restrictions, err = operators.ParseRestrictions(path, &text); err != nil {
		return Config{}, fmt.Errorf("%w: %s", ErrConfig, err.Error()) // it is no query that is invalid
	}
	return c, nil
}

func readConfig(r io.Reader) (Config, error) {
	schema, err := configSchema()
	if err != nil {
		return Config{}, err
	}
	doc, err := yamldoc.Parse(r)
	if err != nil {
		return Config{}, err
	}
	if err := cmp.Or(checkUsersForm(doc), checkClusterForm(doc), schema.Check(doc)); err != nil {
		return Config{}, err
	}
	var c Config
	for _, member := range doc.Children {
		if err := c.setKey(member); err != nil {
			return Config{}, err
		}
	}
	if err := c.checkTLS(); err != nil {
		return Config{}, cmp.Or(doc.Member("tls"), doc.Member("users")).Blame(err)
	}
	return c, nil
}

func (c *Config) setKey(n *yamldoc.Node) error {
	switch n.Key {
	case "name":
		c.Name = strings.TrimSpace(n.Text)
		return n.Blame(checkNodeName(c.Name))
	case "listen":
		return readAddress(&c.Listen, n)
	case "link-listen":
		return readAddress(&c.LinkListen, n)
	case "http":
		if isSwitchedOff(n) {
			c.HTTP = httpOff
			return nil
		}
		return readAddress(&c.HTTP, n)
	case "mqtt":
		if isSwitchedOff(n) {
			return nil
		}
		return readAddress(&c.MQTT, n)
	case "peer", "peers":
		return readList(&c.Peers, n, checkPeer)
	case "link-cost", "link-costs":
		return c.readLinkCosts(n)
	case "horizon":
		horizon, err := strconv.Atoi(strings.TrimSpace(n.Text))
		if c.Horizon = &horizon; err != nil {
			return n.Blame(fmt.Errorf("horizon is %.40q; give a whole number from 0 to %d", n.Text, mesh.MaxHorizon))
		}
		return n.Blame(mesh.CheckHorizon(horizon))
	case "probe":
		var err error
		if c.Probe, err = n.Duration(); err != nil {
			return n.Blame(fmt.Errorf("probe is %.40q; give a duration with its unit, such as 60s", n.Text))
		}
		return n.Blame(mesh.CheckProbe(c.Probe))
	case "group", "groups":
		return readList(&c.Groups, n, checkGroup)
	case "label", "labels":
		return c.readLabels(n)
	case "store":
		if c.Store = n.Text; isSwitchedOff(n) {
			c.Store = storeOff
		}
	case "creds":
		c.Creds = n.Text
	case "users":
		return c.readUsers(n)
	case "tls":
		c.TLS.read(n)
	case "insecure":
		c.Insecure = isSwitchedOn(n)
	case "compress":
		c.NoCompression = !isSwitchedOn(n)
	case "log-level":
		return n.Blame(c.LogLevel.UnmarshalText([]byte(n.Text)))
	case "log-format":
		c.LogJSON = n.Text == "json"
	case "cluster":
		return c.readCluster(n)
	case "topics":
		return c.readTopics(n)
	case "adapters":
		return c.readAdapters(n)
	case "limits":
		return c.Limits.read(n)
	}
	return nil
}

func isSwitchedOn(n *yamldoc.Node) bool {
	return slices.Contains([]string{"true", "on", "yes"}, strings.ToLower(n.Text))
}

func isSwitchedOff(n *yamldoc.Node) bool {
	return slices.Contains([]string{"false", "off", "no"}, strings.ToLower(n.Text))
}

func readAddress(field *string, n *yamldoc.Node) error {
	*field = strings.TrimSpace(n.Text)
	_, _, err := splitAddress(n.Key, *field)
	return n.Blame(err)
}

func readList(list *[]string, n *yamldoc.Node, check func(string, []string) error) error {
	for _, item := range n.Items() {
		value := strings.TrimSpace(item.Text)
		if err := check(value, *list); err != nil {
			return item.Blame(err)
		}
		*list = append(*list, value)
	}
	return nil
}

// readPairs reads a map, or items in a flag's form, which is KEY=VALUE or the like.
func readPairs[T any](pairs *map[string]T, n *yamldoc.Node, noun, form string, read func(key, value string) (T, error)) error {
	items := n.Items()
	if n.Kind == yamldoc.Map {
		items = n.Children
	}
	for _, item := range items {
		key, text, ok := item.Key, item.Text, true
		if n.Kind != yamldoc.Map {
			key, text, ok = strings.Cut(item.Text, "=")
			key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		}
		if !ok {
			return item.Blame(fmt.Errorf("the %s %.80q has no value; give %s", noun, item.Text, form))
		}
		if _, twice := (*pairs)[key]; twice {
			return item.Blame(fmt.Errorf("the %s %s is given twice; remove one", noun, key))
		}
		value, err := read(key, text)
		if err != nil {
			return item.Blame(err)
		}
		if *pairs == nil {
			*pairs = map[string]T{}
		}
		(*pairs)[key] = value
	}
	return nil
}

func (c *Config) readLabels(n *yamldoc.Node) error {
	return readPairs(&c.Labels, n, "label", "KEY=VALUE", func(key, value string) (string, error) {
		return value, checkLabel(key, value, len(c.Labels))
	})
}

func (c *Config) readLinkCosts(n *yamldoc.Node) error {
	return readPairs(&c.LinkCosts, n, "link-cost", "NAME=N", func(peer, text string) (int64, error) {
		cost, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("link-cost of %.80s is %.64q; give a whole number from 0 to %d", peer, text, maxConfiguredCost)
		}
		return cost, checkLinkCost(peer, cost)
	})
}

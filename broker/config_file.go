package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/yamldoc"
	"github.com/weir-mesh/weir/qos"
	"github.com/weir-mesh/weir/schemas"
)

// unsupportedKeys are reserved. Ignoring one could leave a node less protected
// than its file says.
var unsupportedKeys = []string{"mqtt", "creds", "horizon", "users", "restrictions"}

var configSchema = sync.OnceValues(func() (*yamldoc.Schema, error) { return yamldoc.Compile(schemas.ConfigSchema()) })

// LoadConfig reads a YAML or JSON file, whose keys are the flags of `weir node`
// and topics and limits. What the file leaves out stays zero. An error wraps
// [ErrConfig], and gives the line.
func LoadConfig(path string) (Config, error) {
	var c Config
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		c, err = readConfig(file)
	}
	if fault, ok := errors.AsType[*yamldoc.Error](err); ok {
		return Config{}, fmt.Errorf("%w: %s:%d: %w", ErrConfig, path, fault.Line, fault.Err)
	}
	if err != nil {
		return Config{}, fmt.Errorf("%w: %w; give the path of a YAML file that this user may read", ErrConfig, err)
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
	if err := cmp.Or(refuseUnsupported(doc), schema.Check(doc)); err != nil {
		return Config{}, err
	}
	var c Config
	for _, member := range doc.Children {
		if err := c.setKey(member); err != nil {
			return Config{}, err
		}
	}
	return c, nil
}

// refuseUnsupported says more than the schema would, to which these are unknown.
func refuseUnsupported(doc *yamldoc.Node) error {
	for _, member := range doc.Children {
		if slices.Contains(unsupportedKeys, member.Key) {
			return member.Blame(fmt.Errorf("%s is not supported by this release; remove the key", member.Key))
		}
		if member.Key != "topics" {
			continue
		}
		for _, topic := range member.Items() {
			for _, key := range topic.Children {
				if err := new(qos.Offer).Set(key.Key, key.Text); errors.Is(err, qos.ErrUnsupported) {
					return key.Blame(err)
				}
			}
		}
	}
	return nil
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
		if slices.Contains([]string{"off", "false", "no"}, strings.ToLower(n.Text)) {
			c.HTTP = httpOff
			return nil
		}
		return readAddress(&c.HTTP, n)
	case "peer", "peers":
		return readList(&c.Peers, n, checkPeer)
	case "group", "groups":
		return readList(&c.Groups, n, checkGroup)
	case "label", "labels":
		return c.readLabels(n)
	case "store":
		c.Store = n.Text
	case "insecure":
		c.Insecure = isSwitchedOn(n)
	case "compress":
		c.NoCompression = !isSwitchedOn(n)
	case "topics":
		return c.readTopics(n)
	case "limits":
		return c.Limits.read(n)
	}
	return nil
}

func isSwitchedOn(n *yamldoc.Node) bool {
	return slices.Contains([]string{"true", "on", "yes"}, strings.ToLower(n.Text))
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

func (c *Config) readLabels(n *yamldoc.Node) error {
	labels := n.Items()
	if n.Kind == yamldoc.Map {
		labels = n.Children
	}
	for _, label := range labels {
		key, value, ok := label.Key, label.Text, true
		if n.Kind != yamldoc.Map {
			key, value, ok = strings.Cut(label.Text, "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		}
		if !ok {
			return label.Blame(fmt.Errorf("the label %.80q has no value; give KEY=VALUE", label.Text))
		}
		if _, twice := c.Labels[key]; twice {
			return label.Blame(fmt.Errorf("the label %s is given twice; remove one", key))
		}
		if err := checkLabel(key, value, len(c.Labels)); err != nil {
			return label.Blame(err)
		}
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		c.Labels[key] = value
	}
	return nil
}

func (c *Config) readTopics(n *yamldoc.Node) error {
	for _, item := range n.Items() {
		var t Topic
		for _, member := range item.Children {
			if err := t.setKey(member); err != nil {
				return member.Blame(err)
			}
		}
		if err := checkTopic(t, c.Topics); err != nil {
			return item.Member("subject").Blame(err)
		}
		c.Topics = append(c.Topics, t)
	}
	return nil
}

func (t *Topic) setKey(n *yamldoc.Node) error {
	var offer qos.Offer
	var err error
	switch n.Key {
	case "subject":
		t.Subject = strings.TrimSpace(n.Text)
	case "priority":
		err = offer.Set(n.Key, n.Text)
		t.Priority = &offer.Priority
	case "maxlatency":
		err = offer.Set(n.Key, n.Text)
		t.MaxLatency = offer.MaxLatency
	case "validity":
		err = offer.Set(n.Key, n.Text)
		t.Validity = offer.Validity
	case "supersede":
		t.Supersede = isSwitchedOn(n)
	case "trace":
		share, err := strconv.ParseFloat(strings.TrimSpace(n.Text), 64)
		if err != nil {
			return fmt.Errorf("trace is %.64q; give the share of events to sample, such as 0.01", n.Text)
		}
		t.Trace = &share
		return checkTraceShare(share)
	case "time-field":
		t.TimeField = n.Text
	default:
		err = offer.Set(n.Key, n.Text)
	}
	return err
}

func (l *Limits) read(limits *yamldoc.Node) error {
	n := limits.Member("link-queue")
	if n == nil {
		return nil
	}
	bytes, err := units.ParseSize(n.Text)
	if err != nil {
		return n.Blame(fmt.Errorf("link-queue: %w", err))
	}
	l.LinkQueueBytes = int(bytes)
	return n.Blame(checkLinkQueue(bytes))
}

package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/broker"
)

// unsupportedNodeFlags are reserved, and refused with a reason.
var unsupportedNodeFlags = []string{"mqtt", "creds", "horizon"}

type nodeFlags struct {
	file     string
	given    broker.Config
	labels   []string
	compress string
	logLevel logLevelFlag
}

func (n *nodeFlags) register(f *pflag.FlagSet) {
	f.SortFlags = false
	f.StringVarP(&n.file, "config", "c", "", "read the YAML `FILE`; flags win over it")
	f.StringVar(&n.given.Name, "name", "", "a `NAME` that is unique in the mesh (default the stored one, or the host's with a suffix)")
	f.StringVar(&n.given.Listen, "listen", "127.0.0.1:4222", "the `ADDR` for NATS clients; port 0 picks a free one")
	f.StringVar(&n.given.LinkListen, "link-listen", "", "the `ADDR` that other nodes dial (default none)")
	f.StringSliceVar(&n.given.Peers, "peer", nil, "dial the node at `HOST:PORT` (repeatable)")
	f.StringVar(&n.given.HTTP, "http", "127.0.0.1:8422", "the `ADDR` for /healthz and /metrics, or off")
	f.StringVar(&n.given.Store, "store", "", "keep the node's identity in `DIR`")
	f.StringSliceVar(&n.given.Groups, "group", nil, "a `GROUP` that the node is in (repeatable)")
	f.StringArrayVar(&n.labels, "label", nil, "describe the node with `KEY=VALUE` (repeatable)")
	f.BoolVar(&n.given.Insecure, "insecure", false, "allow listeners beyond loopback, though nothing protects them")
	f.StringVar(&n.compress, "compress", "on", "compress event data on links: `on|off`")
	n.logLevel.register(f, slog.LevelInfo)
	for _, name := range unsupportedNodeFlags {
		f.String(name, "", "not supported by this release")
		f.Lookup(name).Hidden = true
	}
}

// config lays the flags that were given over the file. A list replaces the
// file's, and a label only the one with its key.
func (n *nodeFlags) config(f *pflag.FlagSet) (c broker.Config, err error) {
	for _, name := range unsupportedNodeFlags {
		if f.Changed(name) {
			return c, fmt.Errorf("--%s is not supported by this release; leave it out", name)
		}
	}
	if f.Changed("config") {
		if c, err = broker.LoadConfig(n.file); err != nil {
			return c, err
		}
	}
	overlay(f, "name", &c.Name, n.given.Name)
	overlay(f, "listen", &c.Listen, n.given.Listen)
	overlay(f, "link-listen", &c.LinkListen, n.given.LinkListen)
	overlay(f, "peer", &c.Peers, n.given.Peers)
	overlay(f, "http", &c.HTTP, n.given.HTTP)
	overlay(f, "store", &c.Store, n.given.Store)
	overlay(f, "group", &c.Groups, n.given.Groups)
	overlay(f, "insecure", &c.Insecure, n.given.Insecure)
	switch strings.ToLower(n.compress) {
	case "on", "true":
		overlay(f, "compress", &c.NoCompression, false)
	case "off", "false":
		c.NoCompression = true
	default:
		return c, fmt.Errorf("--compress is %q; give on or off", n.compress)
	}
	labels, err := parseLabelFlags(n.labels)
	if c.Labels == nil {
		c.Labels = labels
	}
	maps.Copy(c.Labels, labels)
	return c, err
}

func overlay[T any](f *pflag.FlagSet, name string, field *T, value T) {
	if f.Changed(name) {
		*field = value
	}
}

func parseLabelFlags(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--label %q has no value; give KEY=VALUE", pair)
		}
		if _, twice := labels[key]; twice {
			return nil, fmt.Errorf("--label %q is given twice; remove one", key)
		}
		labels[key] = value
	}
	return labels, nil
}

// logLevelFlag is --log-level, and the level of a logger.
type logLevelFlag struct{ level slog.LevelVar }

func (l *logLevelFlag) register(f *pflag.FlagSet, initial slog.Level) {
	l.level.Set(initial)
	f.Var(l, "log-level", "log from this `LEVEL` up: debug, info, warn or error")
}

func (l *logLevelFlag) Level() slog.Level { return l.level.Level() }
func (l *logLevelFlag) String() string    { return strings.ToLower(l.Level().String()) }
func (l *logLevelFlag) Type() string      { return "level" }

func (l *logLevelFlag) Set(text string) error {
	if l.level.UnmarshalText([]byte(text)) != nil {
		return errors.New("give debug, info, warn or error")
	}
	return nil
}

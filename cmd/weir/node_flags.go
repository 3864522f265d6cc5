package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/mesh"
)

const defaultListen = "127.0.0.1:4222"

type nodeFlags struct {
	file     string
	given    broker.Config
	labels   []string
	costs    []string
	cluster  broker.Cluster
	compress string
	horizon  int
	log      logFlags
	check    bool
}

func (n *nodeFlags) register(f *pflag.FlagSet) {
	f.SortFlags = false
	f.StringVarP(&n.file, "config", "c", "", "read the YAML `FILE`; flags win over it")
	f.StringVar(&n.given.Name, "name", "", "a `NAME` that is unique in the mesh (default the stored one, or the host's with a suffix)")
	f.StringVar(&n.given.Listen, "listen", defaultListen, "the `ADDR` for NATS clients; port 0 picks a free one")
	f.StringVar(&n.given.LinkListen, "link-listen", "", "the `ADDR` that other nodes dial (default none)")
	f.StringSliceVar(&n.given.Peers, "peer", nil, "dial the node at `HOST:PORT` (repeatable)")
	f.StringSliceVar(&n.costs, "link-cost", nil, "give the link to a neighbour a cost, as `NAME=N`; the cheapest path that will do is taken (repeatable)")
	f.IntVar(&n.horizon, "horizon", mesh.DefaultHorizon, "keep `N` nodes beyond the neighbours on the map; routes to the others are found when needed")
	f.DurationVar(&n.given.Probe, "probe", mesh.DefaultProbe, "probe an idle link once in `DURATION`; 60s suits a metered one")
	f.StringVar(&n.given.HTTP, "http", "127.0.0.1:8422", "the `ADDR` for the HTTP API, /healthz and /metrics, or off")
	f.StringVar(&n.given.MQTT, "mqtt", "", "the `ADDR` for MQTT clients, such as 127.0.0.1:1883 (default none)")
	f.StringSliceVar(&n.cluster.Servers, "cluster", nil, "attach to the NATS cluster that has a server at `URL` (repeatable)")
	f.StringSliceVar(&n.cluster.Leaf, "cluster-leaf", nil, "a leaf port of that cluster, as `HOST:PORT` (repeatable; default port 7422 of its servers)")
	f.StringVar(&n.given.Store, "store", "", "keep the node's identity and guaranteed events in `DIR`, or off (default NAME or @PORT in the user's state directory)")
	f.StringSliceVar(&n.given.Groups, "group", nil, "a `GROUP` that the node is in (repeatable)")
	f.StringArrayVar(&n.labels, "label", nil, "describe the node with `KEY=VALUE` (repeatable)")
	f.StringVar(&n.given.Creds, "creds", "", "secure the links with the `FILE` from 'weir keys issue', which gives the node its name and groups")
	f.BoolVar(&n.given.Insecure, "insecure", false, "allow listeners beyond loopback, though nothing protects them")
	f.StringVar(&n.compress, "compress", "on", "compress event data on links: `on|off`")
	n.log.register(f, slog.LevelInfo)
	f.BoolVar(&n.check, "check", false, "check the flags, the file and the files that they name, and exit; it opens no port and no store")
}

// config lays the flags that were given over the file. A list replaces the
// file's, and a label or a link's cost only the one with its key.
func (n *nodeFlags) config(f *pflag.FlagSet) (c broker.Config, err error) {
	if f.Changed("creds") && n.given.Creds == "" {
		return c, errors.New("--creds is empty; give the file that `weir keys issue DIR NODE` wrote, or leave the flag out")
	}
	if err := mesh.CheckProbe(n.given.Probe); err != nil { // zero would pass for the default
		return c, fmt.Errorf("--%w", err)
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
	overlay(f, "horizon", &c.Horizon, &n.horizon)
	overlay(f, "probe", &c.Probe, n.given.Probe)
	overlay(f, "http", &c.HTTP, n.given.HTTP)
	overlay(f, "mqtt", &c.MQTT, n.given.MQTT)
	overlay(f, "store", &c.Store, n.given.Store)
	overlay(f, "group", &c.Groups, n.given.Groups)
	overlay(f, "creds", &c.Creds, n.given.Creds)
	overlay(f, "insecure", &c.Insecure, n.given.Insecure)
	overlay(f, "log-level", &c.LogLevel, slog.Level(n.log.level))
	overlay(f, "log-format", &c.LogJSON, bool(n.log.json))
	if f.Changed("cluster") || f.Changed("cluster-leaf") {
		c.Cluster = cmp.Or(c.Cluster, new(broker.Cluster))
		overlay(f, "cluster", &c.Cluster.Servers, n.cluster.Servers)
		overlay(f, "cluster-leaf", &c.Cluster.Leaf, n.cluster.Leaf)
	}
	switch strings.ToLower(n.compress) {
	case "on", "true":
		overlay(f, "compress", &c.NoCompression, false)
	case "off", "false":
		c.NoCompression = true
	default:
		return c, fmt.Errorf("--compress is %q; give on or off", n.compress)
	}
	return c, cmp.Or(
		overlayPairs(&c.Labels, "--label", "KEY=VALUE", n.labels, func(value string) (string, error) { return value, nil }),
		overlayPairs(&c.LinkCosts, "--link-cost", "NAME=N, with a whole number from 0 to 1000000", n.costs,
			func(value string) (int64, error) { return strconv.ParseInt(strings.TrimSpace(value), 10, 64) }),
	)
}

func overlay[T any](f *pflag.FlagSet, name string, field *T, value T) {
	if f.Changed(name) {
		*field = value
	}
}

func overlayPairs[T any](field *map[string]T, flag, form string, pairs []string, parse func(string) (T, error)) error {
	given := map[string]T{}
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("%s %q has no value; give %s", flag, pair, form)
		}
		if _, twice := given[key]; twice {
			return fmt.Errorf("%s %q is given twice; remove one", flag, key)
		}
		value, err := parse(text)
		if err != nil {
			return fmt.Errorf("%s %q has a bad value; give %s", flag, pair, form)
		}
		given[key] = value
	}
	if *field == nil {
		*field = map[string]T{}
	}
	maps.Copy(*field, given)
	return nil
}

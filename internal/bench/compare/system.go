//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weir-mesh/weir/internal/load"
)

type product string

const (
	weir      product = "weir"
	natsLeaf  product = "nats"
	mosquitto product = "mosquitto"
	zenoh     product = "zenoh"
)

func (p product) made(s system) bool { return s.product == p }

// tier is how much work has gone into a peer's settings.
type tier string

const (
	defaults     tier = "default"
	general      tier = "general" // the best that needs no knowledge of the link
	tuned        tier = "tuned"   // by hand, to the link's rate and delay
	uncompressed tier = "uncompressed"
)

// system is a product with its settings.
type system struct {
	product product
	tier    tier
}

var systems = []system{
	{weir, defaults},
	{natsLeaf, uncompressed}, {natsLeaf, defaults}, {natsLeaf, general}, {natsLeaf, tuned},
	{mosquitto, defaults}, {mosquitto, general}, {mosquitto, tuned},
	{zenoh, defaults}, {zenoh, general}, {zenoh, tuned},
}

func (s system) name() string {
	if s.product == weir {
		return string(weir)
	}
	return string(s.product) + "-" + string(s.tier)
}

func (s system) is(other system) bool { return s == other }

func (s system) isWeir() bool  { return s.product == weir }
func (s system) isPeer() bool  { return s.product != weir }
func (s system) isTuned() bool { return s.tier == tuned }

// aliases are the words of --systems that choose it.
func (s system) aliases() []string {
	names := []string{"all", string(s.product), s.name()}
	if s.isPeer() {
		names = append(names, "peers", string(s.tier))
	}
	return names
}

func systemNames() []string { return allAliases(systems) }

type aliased interface{ aliases() []string }

func allAliases[T aliased](all []T) (names []string) {
	for _, item := range all {
		for _, name := range item.aliases() {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// choose keeps the items that any of the words names.
func choose[T aliased](flag string, all []T, words []string) ([]T, error) {
	known := allAliases(all)
	for _, word := range words {
		if !slices.Contains(known, word) {
			return nil, fmt.Errorf("%w: %s has no %q; choose from %s", errUsage, flag, word, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return !slices.ContainsFunc(item.aliases(), func(name string) bool { return slices.Contains(words, name) })
	}), nil
}

// site is an end of the link. The plant dials.
type site int

const (
	plant site = iota
	control
)

func (s site) String() string { return [...]string{"plant", "control"}[s] }
func (s site) other() site    { return 1 - s }

// Each site publishes alarms under SITE.tank, and all else under SITE.pump.
func (s site) alarmSubject() string { return s.String() + ".tank.alarm" }
func (s site) bulkSubject() string  { return s.String() + ".pump.vibration" }

// channel is a stream, and the site that publishes it to the other.
type channel struct {
	load.Stream
	from site
}

func (c channel) urgent() bool { return c.Subject == c.from.alarmSubject() }

// message is an event as its publisher gives it. Its attributes are lines as in
// a NATS header. A protocol that has no headers carries them before the data.
type message struct {
	subject          string
	attributes, data []byte
}

// publisher is a client that holds what it is given until flush.
type publisher interface {
	publish(m message)
	flush() error
}

// sink is where a subscriber puts what arrives.
type sink struct {
	arrived atomic.Int64
	// inspect, if set, sees each message's attributes and data as one payload,
	// which is valid during the call. Only NATS gives the subject and the attributes' length.
	inspect func(subject, payload []byte, attributeBytes int)
}

func (s *sink) take(subject, payload []byte, attributeBytes int) {
	if s.inspect != nil {
		s.inspect(subject, payload, attributeBytes)
	}
	s.arrived.Add(1)
}

// brokers are a system's two running sites. Their clients end with the trial.
type brokers interface {
	// connect returns a client that publishes c, after starting one at the other site that subscribes to it.
	connect(c channel, to *sink) (publisher, error)
	// flood is connect for sending as fast as can be. Each call of send publishes count messages.
	flood(c channel, cloudEvents bool, to *sink) (send func(count int) error, err error)
}

func (t *trial) startBrokers() (brokers, error) {
	switch t.system.product {
	case weir:
		return startWeir(t)
	case natsLeaf:
		return startNATS(t)
	case mosquitto:
		return startMosquitto(t)
	default:
		return startZenoh(t)
	}
}

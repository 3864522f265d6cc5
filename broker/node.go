// Package broker runs a weir node: an embedded NATS server for the site's
// clients, and links to other nodes.
package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/cluster"
	"github.com/weir-mesh/weir/internal/gateway/adapter"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/storedir"
	"github.com/weir-mesh/weir/internal/telemetry"
)

// drainFor is how long Close waits for the links to empty. With the goodbyes it
// stays within the ten seconds that container runtimes allow.
const drainFor = 7 * time.Second

// Node is a running node.
type Node struct {
	config    Config
	log       *slog.Logger
	identity  *identity.Identity
	creds     *credentials
	telemetry *telemetry.Telemetry
	server    *embedded
	links     *links
	web       *web
	adapters  *adapter.Set
	cluster   *cluster.Attachment // nil if there is none
	mqtt      *mqttDoor
	core      *core

	// reloading guards given, which is the config as Start or Reconfigure took it, and closing.
	reloading sync.Mutex
	given     Config
	closing   bool

	// closers undo Start, last first.
	closers   []func() error
	closeOnce sync.Once
	closeErr  error
}

// Start runs a node until Close is called or ctx ends. When it returns, the
// node serves clients; its links come up in the background.
func Start(ctx context.Context, config Config) (*Node, error) {
	return start(ctx, config, time.Now)
}

// start takes the time of day from wall. Nothing but an event's own times depends on it.
func start(ctx context.Context, config Config, wall func() time.Time) (*Node, error) {
	config, err := config.checked()
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, given: config}
	n.given.Groups = slices.Clone(config.Groups)
	if err := n.open(ctx, wall); err != nil {
		return nil, errors.Join(err, n.undo())
	}
	n.log.Info("ready", "nats", n.URL(), "http", n.HTTPURL(), "mqtt", n.MQTTURL(), "link", n.LinkAddr(), "store", n.config.Store)
	released := make(chan struct{})
	n.closers = append(n.closers, func() error { close(released); return nil })
	go func() {
		select {
		case <-ctx.Done():
			_ = n.Close() // the next call returns the same error
		case <-released:
		}
	}()
	return n, nil
}

func (n *Node) open(ctx context.Context, wall func() time.Time) (err error) {
	sampler, err := telemetry.SamplerFromEnv()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	openGroups := n.config.takeOpenGroups()
	if n.creds, err = loadCredentials(&n.config, wall()); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	checkStore := func() error { return storedir.Check(n.config.Store, n.config.MQTT != "") }
	if n.identity, err = identity.Open(n.config.Store, n.config.Name, checkStore); err != nil {
		return err
	}
	n.closers = append(n.closers, n.identity.Close)
	n.log = n.config.Logger.With("node", n.Name())
	warnOfForeignTopics(n.config, n.log)
	if n.adapters, err = n.config.newAdapters(n.log); err != nil {
		return err
	}
	if n.cluster, err = n.config.newAttachment(); err != nil {
		return err
	}

	// Metrics may be collected before there is a core, and after it has stopped.
	started := make(chan struct{})
	status := func() api.Status {
		select {
		case <-started:
			return n.core.Status()
		default:
			return api.Status{Node: n.Name()}
		}
	}
	if n.telemetry, err = telemetry.Start(ctx, n.Name(), status, n.log); err != nil {
		if errors.Is(err, telemetry.ErrEnv) {
			return fmt.Errorf("%w: %w", ErrConfig, err)
		}
		return err
	}
	n.closers = append(n.closers, n.telemetry.Close)

	var seed [32]byte
	_, _ = rand.Read(seed[:]) // it never fails
	random := mathrand.New(mathrand.NewChaCha8(seed))
	began := time.Now()
	var kept *storage
	if n.config.Store != "" {
		if kept, err = openStorage(n.config, n.identity.Generation, random, wall()); err != nil {
			return err
		}
		n.closers = append(n.closers, kept.disk.Close)
	}

	saves, saved, err := openSaves(n.config.Store)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, saves.Close)

	if n.server, err = startEmbedded(n.Name(), n.config, n.log); err != nil {
		return err
	}
	n.closers = append(n.closers, n.server.Close)

	n.core = newCore(n, began, wall, sampler, kept, mesh.Config{
		Name: n.Name(), Groups: n.config.Groups, Generation: n.identity.Generation,
		Rand: random, QueueBytes: n.config.Limits.LinkQueueBytes, DurableExpiry: n.config.Limits.DurableExpiry,
		Horizon: *n.config.Horizon, Probe: n.config.Probe, Trouble: n.adapterTrouble,
		LinkCosts: n.config.LinkCosts, Compress: !n.config.NoCompression, Spans: n.telemetry.Tracing(), Log: n.log,
	})
	if n.core.modules, err = openModules(n.core, n.config); err != nil {
		return err
	}
	if err := n.core.startQueries(saves, saved, profileOf(n.config, openGroups)); err != nil {
		n.core.modules.Close()
		return err
	}
	if n.mqtt, err = listenForMQTT(n.config.MQTT, n.core); err != nil {
		return err
	}
	n.closers = append(n.closers, n.mqtt.Close, func() error { return n.core.devices.Close() })
	if n.mqtt.listener != nil {
		if err := n.core.startDevices(n.config, n.MQTTURL()); err != nil {
			return err
		}
	}
	if err := n.core.Start(); err != nil {
		return err
	}
	n.closers = append(n.closers, n.core.Close)
	n.server.expectClients()
	close(started)
	if kept != nil {
		n.closers = append(n.closers, n.core.offerBackups(n.config.Store))
	}

	if n.links, err = listenForLinks(n.core, n.config.LinkListen); err != nil {
		return err
	}
	n.closers = append(n.closers, n.links.Close)
	if n.web, err = listenForHTTP(ctx, n.config, n.core); err != nil {
		return err
	}
	n.closers = append(n.closers, n.web.Close)
	n.core.addReporter(n.adapters.Report)
	n.adapters.Start(adapter.Node{Dial: n.server.dialAs, Publish: n.core.publishFor})
	n.closers = append(n.closers, n.adapters.Close)

	// Clients come last, so that the first of them finds a whole node.
	if err := n.server.Open(); err != nil {
		return err
	}
	n.config.warnOfPlainSecrets(n.log)
	n.web.Serve()
	n.mqtt.Serve()
	n.links.Serve(n.config.Peers)
	n.attach()
	return nil
}

// Name is the node's name in the mesh.
func (n *Node) Name() string { return n.identity.Name }

// URL is where NATS clients connect.
func (n *Node) URL() string {
	if n.server.tls != nil {
		return "tls://" + dialable(n.server.Addr())
	}
	return "nats://" + dialable(n.server.Addr())
}

// LinkAddr is the address for other nodes to dial, or empty if there is none.
func (n *Node) LinkAddr() string {
	if n.links.listener == nil {
		return ""
	}
	return dialable(n.links.listener.Addr())
}

// HTTPURL is where the node serves HTTP, or empty if it does not.
func (n *Node) HTTPURL() string {
	if n.web.listener == nil {
		return ""
	}
	return n.web.scheme + "://" + dialable(n.web.listener.Addr())
}

// MQTTURL is where MQTT clients connect, or empty if the node serves none.
func (n *Node) MQTTURL() string {
	switch {
	case n.mqtt.listener == nil:
		return ""
	case n.server.tls != nil:
		return "mqtts://" + dialable(n.mqtt.listener.Addr())
	}
	return "mqtt://" + dialable(n.mqtt.listener.Addr())
}

// Close stops taking events, gives the links up to seven seconds to send what
// waits, and stops the node. It may be called more than once.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		n.reloading.Lock()
		n.closing = true
		n.reloading.Unlock()
		if n.cluster != nil {
			n.cluster.Close()
		}
		_ = n.adapters.Close() // it never fails
		n.mqtt.dismiss()
		n.core.Drain(drainFor)
		n.closeErr = n.undo()
		n.log.Info("stopped")
	})
	return n.closeErr
}

func (n *Node) undo() (err error) {
	for i := len(n.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, n.closers[i]())
	}
	return err
}

// dialable names a listener on all interfaces by its loopback address.
func dialable(addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		return (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}).String()
	}
	return addr.String()
}

// cannotListen words the failure to open the listener that a config key names.
func cannotListen(key, address string, cause error) error {
	var op *net.OpError
	if errors.As(cause, &op) {
		cause = op.Err
	}
	return fmt.Errorf("cannot listen on %s: %w; stop what is using it, or choose another address with --%s", address, cause, key)
}

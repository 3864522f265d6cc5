package telemetry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

// The attributes of metrics. Their names are short, for they are typed in queries.
const (
	labelPeer      = attribute.Key("peer")
	labelPriority  = attribute.Key("priority")
	labelReason    = attribute.Key("reason")
	labelDirection = attribute.Key("direction")
	labelName      = attribute.Key("subscription")
	labelNode      = attribute.Key("subscriber_node")
	labelScope     = attribute.Key("scope")
	labelKind      = attribute.Key("kind")
)

// producer derives every metric from the node's status when it is collected,
// so that metrics cost an event nothing and always agree with `weir status`.
type producer struct {
	status  func() api.Status
	started time.Time
}

func (p producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	status := p.status()
	c := collection{started: p.started, now: time.Now()}
	c.addNode(status)
	c.addMap(status)
	c.addControl(status.Control)
	c.addEvents(status.Events)
	c.addStore(status)
	c.addGateway(status)
	c.addCluster(status.Cluster)
	c.addQueries(status.Queries)
	c.addPools(status.Pools)
	c.countByReason(metric{"weir.events.dropped", "{event}", "Events dropped at this node."}, status.Dropped)
	c.countByReason(metric{"weir.events.withheld", "{event}", "Events that no subscriber got, as each had asked."}, status.Withheld)
	for _, link := range status.Links {
		c.addLink(link)
		c.addQueues(link)
	}
	c.addLatency(status.Latency)
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: scopeName}, Metrics: c.metrics}}, nil
}

func (c *collection) addNode(s api.Status) {
	c.gauge(metric{"weir.uptime", "s", "Time since the node started."}, s.UptimeSeconds)
	c.gauge(metric{"weir.routes", "{node}", "Other nodes on the map that there is a route to."}, float64(len(s.Routes)))
	c.gauge(metric{"weir.problems", "{problem}", "What keeps links from coming up or the store from working, or soon will."}, float64(len(s.Problems)))
	subscriptions := metric{"weir.subscriptions", "{subscription}", "Subscriptions that the node knows of."}
	c.gauge(subscriptions, float64(s.Subscriptions.Local), labelScope.String("local"))
	c.gauge(subscriptions, float64(s.Subscriptions.Remote), labelScope.String("remote"))
	if s.Credentials != nil {
		c.gauge(metric{"weir.creds.remaining", "s", "Time until the node's certificate expires."}, s.Credentials.NotAfter.Sub(c.now).Seconds())
	}
	c.count(metric{"weir.clients.slow", "{client}", "Clients that were disconnected for not reading."}, uint64(s.SlowClients))
}

func (c *collection) addMap(s api.Status) {
	nodes := metric{"weir.map.nodes", "{node}", "Other nodes on the map."}
	c.gauge(nodes, float64(s.Map.Near), labelKind.String("near"))
	c.gauge(nodes, float64(s.Map.Traced), labelKind.String("traced"))
	c.gauge(metric{"weir.events.waiting", "{event}", "Events that wait for a route to be found."}, float64(s.Map.WaitingEvents))
	c.gauge(metric{"weir.overlay.neighbours", "{node}", "Delaunay neighbours."}, float64(len(cmp.Or(s.Overlay, new(api.Overlay)).Neighbours)))
}

func (c *collection) addControl(control api.Control) {
	add := func(kind string, u api.Usage) {
		c.count(metric{"weir.control.sent", "By", "QMEvents sent, without their frames."}, u.SentBytes, labelKind.String(kind))
		c.gauge(metric{"weir.control.state", "By", "What the node keeps of the mesh, at its size on the wire."}, float64(u.StateBytes), labelKind.String(kind))
	}
	add("map", control.Map)
	add("overlay", control.Overlay)
	add("subscriptions", control.Subscriptions)
	c.countByReason(metric{"weir.control.dropped", "{message}", "QMEvents dropped at this node."}, control.Dropped)
}

func (c *collection) addQueries(q api.QueryStatus) {
	c.gauge(metric{"weir.queries", "{query}", "Queries that this node is the home of."}, float64(q.Queries))
	c.gauge(metric{"weir.query.operators", "{operator}", "Operators that run on this node."}, float64(q.Operators))
	c.gauge(metric{"weir.query.buffered", "By", "Events that wait for another node, or for a plan."}, float64(q.BufferedBytes))
	c.count(metric{"weir.query.events", "{event}", "Events taken by sources on this node."}, q.Events)
	c.count(metric{"weir.query.results", "{event}", "Results published by sinks on this node."}, q.Results)
	c.countByReason(metric{"weir.query.dropped", "{event}", "Events that queries dropped on this node."}, q.Dropped)
}

func (c *collection) addStore(s api.Status) {
	if s.Store == nil {
		return
	}
	c.gauge(metric{"weir.store.used", "By", "What counts against the store's quota."}, float64(s.Store.UsedBytes))
	c.gauge(metric{"weir.store.quota", "By", "The quota, or what the disk allows."}, float64(s.Store.QuotaBytes))
	c.gauge(metric{"weir.store.backlog", "{event}", "Waiting events, each once for every subscription."}, float64(s.Store.Backlog))
	c.count(metric{"weir.events.stored", "{event}", "Guaranteed events written to the store."}, s.Events.Stored)
	c.count(metric{"weir.events.deferred", "{event}", "Guaranteed events left for their origin to send again."}, s.Events.Deferred)
	// A name may be listed more than once for a node, and a series may not.
	var order [][2]string
	backlogs := map[[2]string]uint64{}
	for _, d := range s.Durable {
		key := [2]string{d.Name, d.Node}
		if _, listed := backlogs[key]; !listed {
			order = append(order, key)
		}
		backlogs[key] += d.Backlog
	}
	for _, key := range order {
		c.gauge(metric{"weir.subscription.backlog", "{event}", "Events known to wait for a durable subscription."}, float64(backlogs[key]),
			labelName.String(key[0]), labelNode.String(key[1]))
	}
}

func (c *collection) addEvents(e api.Events) {
	c.count(metric{"weir.events.taken", "{event}", "Events taken from the node's own publishers."}, e.Taken)
	c.count(metric{"weir.events.unwanted", "{event}", "Events taken that nobody had subscribed to."}, e.Unwanted)
	c.count(metric{"weir.events.capped", "{event}", "Events lowered to their topic's max-priority."}, e.Capped)
	c.count(metric{"weir.events.relayed", "{event}", "Events passed from one link to another."}, e.Relayed)
	c.count(metric{"weir.events.delivered", "{event}", "Events handed to the node's own subscribers."}, e.Delivered)
	c.count(metric{"weir.events.late", "{event}", "Events delivered after their maxlatency."}, e.Late)
	c.count(metric{"weir.events.redundant", "{event}", "Second copies of events that were sent by two paths."}, e.Redundant)
	c.gauge(metric{"weir.events.missing", "{event}", "Events numbered for this node that have not arrived."}, float64(e.Missing))
}

func (c *collection) countByReason(m metric, counts map[string]uint64) {
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		c.count(m, counts[reason], labelReason.String(reason))
	}
}

func (c *collection) addLink(l api.Link) {
	peer, sent, received := labelPeer.String(l.Peer), labelDirection.String("sent"), labelDirection.String("received")
	up := 0.0
	if l.Up {
		up = 1
	}
	c.gauge(metric{"weir.link.up", "", "1 while the link is up, else 0."}, up, peer)
	c.gauge(metric{"weir.link.delay", "s", "One-way delay, without queueing."}, l.DelayMS/1000, peer)
	c.gauge(metric{"weir.link.bandwidth", "By/s", "The rate that the link has been seen to carry."}, float64(l.BitsPerSecond)/8, peer)
	c.gauge(metric{"weir.link.window", "By", "The most that may be in flight."}, float64(l.WindowBytes), peer)
	c.gauge(metric{"weir.link.in_flight", "By", "Sent but not yet acknowledged."}, float64(l.InFlightBytes), peer)
	bytes := metric{"weir.link.io", "By", "Bytes that crossed the link."}
	c.count(bytes, l.SentBytes, peer, sent)
	c.count(bytes, l.RecvBytes, peer, received)
	events := metric{"weir.link.events", "{event}", "Events that crossed the link."}
	c.count(events, l.SentEvents, peer, sent)
	c.count(events, l.RecvEvents, peer, received)
}

// addQueues reports empty queues too: a back end shows a series that stops as
// its last value.
func (c *collection) addQueues(l api.Link) {
	for priority := qos.MinPriority; priority <= qos.MaxPriority; priority++ {
		var q api.Queue
		if i := slices.IndexFunc(l.Queues, func(q api.Queue) bool { return q.Priority == priority }); i >= 0 {
			q = l.Queues[i]
		}
		labels := []attribute.KeyValue{labelPeer.String(l.Peer), labelPriority.Int(priority)}
		c.gauge(metric{"weir.queue.events", "{event}", "Events that wait for the link."}, float64(q.Events), labels...)
		c.gauge(metric{"weir.queue.size", "By", "Bytes that wait for the link."}, float64(q.Bytes), labels...)
		c.gauge(metric{"weir.queue.age", "s", "How long the oldest event has waited."}, q.OldestMS/1000, labels...)
	}
}

func (c *collection) addLatency(latencies []api.Latency) {
	bounds := make([]float64, len(api.LatencyBoundsMS))
	for i, ms := range api.LatencyBoundsMS {
		bounds[i] = ms / 1000
	}
	for _, l := range latencies {
		c.histogram(metric{"weir.delivery.latency", "s", "Time from the publisher's node to delivery at this one."},
			metricdata.HistogramDataPoint[float64]{
				Attributes: attribute.NewSet(labelPriority.Int(l.Priority)),
				Count:      l.Count, Sum: l.SumMS / 1000, Bounds: bounds, BucketCounts: l.Buckets[:],
			})
	}
}

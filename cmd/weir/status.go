package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/units"
)

func newStatusCommand() *cobra.Command {
	var (
		flags  connectFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a node's credentials, links, routes, overlay, store, queries and drop counts",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				// Raw, so that a newer node's members are not lost.
				status, err := ask[json.RawMessage](cmd, &flags, api.SubjectStatus, nil, answerTimeout)
				if err != nil {
					return err
				}
				return printJSONLine(cmd.OutOrStdout(), status)
			}
			status, err := ask[api.Status](cmd, &flags, api.SubjectStatus, nil, answerTimeout)
			if err == nil {
				printStatus(cmd.OutOrStdout(), status)
			}
			return err
		},
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	flags.register(cmd)
	return cmd
}

func printStatus(w io.Writer, s api.Status) {
	printTable(w, "", statusSummary(s))
	for _, table := range [][][]string{statusLinks(s.Links), statusQueues(s.Links), statusRoutes(s.Routes), statusOverlay(s.Overlay), durableTable(s.Durable), statusDevices(s.MQTT), statusLatency(s.Latency)} {
		if len(table) > 1 {
			fmt.Fprintln(w)
			printTable(w, "", table)
		}
	}
}

func statusSummary(s api.Status) [][]string {
	rows := [][]string{{"node", fmt.Sprintf("%s, up for %v", s.Node, time.Duration(s.UptimeSeconds)*time.Second)}}
	add := func(name string, values ...string) {
		if len(values) > 0 {
			rows = append(rows, []string{name, strings.Join(values, ", ")})
		}
	}
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		labels = append(labels, key+"="+s.Labels[key])
	}
	add("credentials", credentialsSummary(s.Credentials))
	add("groups", s.Groups...)
	add("labels", labels...)
	if len(s.Links) == 0 {
		add("links", "none")
	}
	add("map", mapSummary(s.Map)...)
	if o := s.Overlay; o != nil {
		add("position", fmt.Sprintf("(%.3f, %.3f, %.3f) ms; Delaunay neighbours: %d; virtual links relayed: %d",
			o.PositionMS[0], o.PositionMS[1], o.PositionMS[2], len(o.Neighbours), o.Relayed))
	}
	add("subscriptions", fmt.Sprintf("%d local, %d remote", s.Subscriptions.Local, s.Subscriptions.Remote))
	e := s.Events
	add("events", fmt.Sprintf("%d taken, %d unwanted, %d relayed, %d delivered, %d late, %d missing, %d redundant",
		e.Taken, e.Unwanted, e.Relayed, e.Delivered, e.Late, e.Missing, e.Redundant))
	if s.Store != nil || e.Stored > 0 || e.Deferred > 0 {
		add("guaranteed", fmt.Sprintf("%d stored, %d deferred", e.Stored, e.Deferred))
	}
	add("store", storeSummary(s.Store))
	add("cluster", clusterSummary(s.Cluster)...)
	add("mqtt", mqttSummary(s.MQTT)...)
	add("queries", queriesSummary(s.Queries)...)
	if dropped := countsByReason(s.Queries.Dropped); dropped != "none" {
		add("queries dropped", dropped)
	}
	rows = append(rows, gatewayRows(s)...)
	add("withheld", countsByReason(s.Withheld))
	add("dropped", countsByReason(s.Dropped))
	if dropped := countsByReason(s.Control.Dropped); dropped != "none" {
		add("QMEvents dropped", dropped)
	}
	if s.SlowClients > 0 {
		add("slow clients", fmt.Sprint(s.SlowClients, " disconnected"))
	}
	for _, refusal := range mqttRefusals(s.MQTT) {
		add("mqtt refused", refusal)
	}
	for _, problem := range s.Problems {
		add("problem", problem)
	}
	return rows
}

// mapSummary is empty for a node of a release that has no horizon.
func mapSummary(m api.Map) []string {
	switch {
	case m == api.Map{}:
		return nil
	case m.Whole:
		return []string{fmt.Sprintf("the whole mesh, within a horizon of %d", m.Horizon)}
	}
	parts := []string{fmt.Sprintf("%d near with a horizon of %d, %d traced, %d far with subscriptions", m.Near, m.Horizon, m.Traced, m.FarSubscribers)}
	if m.WaitingEvents > 0 {
		parts = append(parts, fmt.Sprintf("%d events wait for a route", m.WaitingEvents))
	}
	return parts
}

// queriesSummary is empty for a node that has had no part in a query.
func queriesSummary(q api.QueryStatus) (parts []string) {
	if q.Queries == 0 && q.Operators == 0 && q.Events == 0 && q.Results == 0 {
		return nil
	}
	if q.Queries > 0 {
		parts = append(parts, fmt.Sprintf("%d taken here with %d instances", q.Queries, q.Instances))
	}
	parts = append(parts, fmt.Sprintf("%d of %d operators, %d events in, %d results out", q.Operators, q.Capacity, q.Events, q.Results))
	if q.Moves > 0 || q.Recoveries > 0 {
		parts = append(parts, fmt.Sprintf("%d operators moved here, %d recovered", q.Moves, q.Recoveries))
	}
	if q.BufferedBytes > 0 {
		parts = append(parts, units.FormatSize(q.BufferedBytes)+" waiting")
	}
	return parts
}

func credentialsSummary(c *api.Credentials) string {
	if c == nil {
		return "none, so links are plain TCP"
	}
	return fmt.Sprintf("of authority %s, until %s, with revocation list %d", c.Authority, c.NotAfter.UTC().Format(time.RFC3339), c.Revocations)
}

func storeSummary(s *api.Store) string {
	if s == nil {
		return "none, so guarantees are refused"
	}
	return fmt.Sprintf("%s of %s used, a backlog of %d, %d ids remembered", units.FormatSize(s.UsedBytes), units.FormatSize(s.QuotaBytes), s.Backlog, s.IDs)
}

func countsByReason(counts map[string]uint64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		if n := counts[reason]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", reason))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func statusLinks(links []api.Link) [][]string {
	rows := [][]string{{"LINK", "STATE", "DELAY", "BANDWIDTH", "COST", "QUEUED", "SENT", "RECEIVED", "ADDRESS"}}
	for _, l := range links {
		delay, bandwidth := "-", "-"
		if l.State != api.LinkDown {
			delay = printableMS(l.DelayMS)
		}
		if l.BitsPerSecond > 0 {
			if bandwidth = units.FormatRate(float64(l.BitsPerSecond)); !l.BandwidthKnown {
				bandwidth = ">= " + bandwidth
			}
		}
		rows = append(rows, []string{
			l.Peer, l.State, delay, bandwidth, fmt.Sprint(l.Cost), eventsAndBytes(l.QueuedEvents, l.QueuedBytes),
			eventsAndBytes(l.SentEvents, l.SentBytes), eventsAndBytes(l.RecvEvents, l.RecvBytes), l.Address,
		})
	}
	return rows
}

func statusQueues(links []api.Link) [][]string {
	rows := [][]string{{"QUEUE FOR", "PRIORITY", "QUEUED", "OLDEST"}}
	for _, l := range links {
		for _, q := range l.Queues {
			rows = append(rows, []string{l.Peer, fmt.Sprint(q.Priority), eventsAndBytes(q.Events, q.Bytes), printableMS(q.OldestMS)})
		}
	}
	return rows
}

func statusRoutes(routes []api.Route) [][]string {
	rows := [][]string{{"ROUTE TO", "DELAY", "COST", "PATH"}}
	for _, r := range routes {
		path := strings.Join(r.Path, " > ")
		if r.Degraded {
			path += " (degraded)"
		}
		rows = append(rows, []string{r.To, printableMS(r.DelayMS), fmt.Sprint(r.Cost), path})
	}
	return rows
}

func statusOverlay(o *api.Overlay) [][]string {
	rows := [][]string{{"DELAUNAY NEIGHBOUR", "DELAY", "DISTANCE", "PATH"}}
	for _, other := range cmp.Or(o, new(api.Overlay)).Neighbours {
		rows = append(rows, []string{other.Node, printableMS(other.DelayMS), printableMS(other.DistanceMS), strings.Join(other.Path, " > ")})
	}
	return rows
}

func statusLatency(histograms []api.Latency) [][]string {
	rows := [][]string{{"PRIORITY", "DELIVERED", "MEAN LATENCY", "P99"}}
	for _, h := range histograms {
		if h.Count > 0 {
			rows = append(rows, []string{fmt.Sprint(h.Priority), fmt.Sprint(h.Count), printableMS(h.SumMS / float64(h.Count)), p99Bound(h)})
		}
	}
	return rows
}

// p99Bound names the bucket that holds the 99th percentile.
func p99Bound(h api.Latency) string {
	rank := uint64(math.Ceil(0.99 * float64(h.Count)))
	var below uint64
	for i, bound := range api.LatencyBoundsMS {
		if below += h.Buckets[i]; below >= rank {
			return "<= " + printableMS(bound)
		}
	}
	return "> " + printableMS(api.LatencyBoundsMS[len(api.LatencyBoundsMS)-1])
}

func eventsAndBytes[N int | uint64](events, bytes N) string {
	return fmt.Sprintf("%d (%s)", events, units.FormatSize(int64(bytes)))
}

package telemetry

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/weir-mesh/weir/internal/api"
)

const labelAdapter = attribute.Key("adapter")

func (c *collection) addGateway(s api.Status) {
	if h := s.HTTP; h != nil {
		c.count(metric{"weir.http.published", "{event}", "Events published over HTTP."}, h.Published)
		c.gauge(metric{"weir.http.streams", "{stream}", "Subscribers that are served by server-sent events."}, float64(h.Streams))
		c.countByReason(metric{"weir.http.refused", "{request}", "HTTP requests that got a problem."}, h.Refused)
	}
	for _, a := range s.Adapters {
		name, up := labelAdapter.String(a.Name), 1.0
		if a.Problem != "" {
			up = 0
		}
		c.gauge(metric{"weir.adapter.up", "", "0 while its latest attempt has failed, else 1."}, up, name)
		c.count(metric{"weir.adapter.events", "{event}", "Events that it has published, or that its webhook has taken."}, a.Events, name)
		c.count(metric{"weir.adapter.failures", "{attempt}", "Its attempts that failed."}, a.Failures, name)
		c.count(metric{"weir.adapter.dropped", "{event}", "Events that it has shed, or that expired or were refused."}, a.Dropped, name)
		c.count(metric{"weir.adapter.dead_letters", "{event}", "Events that it has set aside."}, a.DeadLetters, name)
	}
}

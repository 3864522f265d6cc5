package telemetry

import "github.com/weir-mesh/weir/internal/api"

func (c *collection) addCluster(s *api.Cluster) {
	if s == nil {
		return
	}
	active := 0.0
	if s.State == api.ClusterActive {
		active = 1
	}
	c.gauge(metric{"weir.cluster.active", "", "1 while the node holds its cluster's lease, else 0."}, active)
	c.count(metric{"weir.cluster.terms", "{term}", "Times that the node has become active."}, s.Terms)
	messages := metric{"weir.cluster.messages", "{message}", "Messages between the cluster and the node."}
	c.count(messages, s.Received, labelDirection.String("received"))
	c.count(messages, s.Sent, labelDirection.String("sent"))
	c.count(metric{"weir.cluster.captured", "{event}", "Events that a stream of the cluster has acknowledged."}, s.Captured)
}

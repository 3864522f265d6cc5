package main

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
)

func clusterSummary(c *api.Cluster) []string {
	switch {
	case c == nil:
		return nil
	case c.State == api.ClusterActive:
		return []string{fmt.Sprintf("active: this node holds the lease, at %s; %d received, %d sent, %d captured", c.Server, c.Received, c.Sent, c.Captured)}
	case c.Holder != "":
		return []string{fmt.Sprintf("%s: node %s holds the lease", c.State, c.Holder)}
	}
	return []string{c.State + ": no holder of the lease is known"}
}

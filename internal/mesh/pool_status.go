package mesh

import "github.com/weir-mesh/weir/internal/api"

// ownPools lists this node's pools that have a name, up to maxListed.
func (n *Node) ownPools() (list []api.PoolStatus) {
	for _, s := range n.poolsOf("") {
		if r := n.own.receivers[s.Id]; r != nil && r.subscription == s && r.pool != nil && !r.roams() && r.Name != "" && len(list) < maxListed {
			list = append(list, *n.poolStatus(r, n.self.groups))
		}
	}
	return list
}

// roams is true of a durable subscription that was made through a cluster. It works as a pool, but has no workers.
func (r *receiver) roams() bool {
	_, ok := api.ClusterOf(r.need.Share, r.Name)
	return ok
}

package api

// Map describes the part of the mesh that a node knows the links of.
type Map struct {
	Horizon int `json:"horizon"`
	// Whole is set if the mesh fits every node's horizon.
	Whole bool `json:"whole"`
	// Near counts the other nodes within the horizon, neighbours included, and Traced those on the way to far ones.
	Near   int `json:"near"`
	Traced int `json:"traced"`
	// FarSubscribers counts the nodes that are known only by their subscriptions.
	FarSubscribers int `json:"far_subscribers"`
	// Watchers counts the far nodes that have this one on their maps.
	Watchers int `json:"watchers"`
	// WaitingEvents wait for a route to be found.
	WaitingEvents int `json:"waiting_events"`
}

// Overlay is a node's place in the cost space.
type Overlay struct {
	PositionMS [3]float64         `json:"position_ms"`
	Neighbours []OverlayNeighbour `json:"neighbours"`
	// Relayed counts other nodes' virtual links through this one.
	Relayed int `json:"relayed"`
}

// OverlayNeighbour is a Delaunay neighbour. Path starts here and ends there.
type OverlayNeighbour struct {
	Node    string   `json:"node"`
	Path    []string `json:"path"`
	DelayMS float64  `json:"delay_ms"`
	// DistanceMS is the delay that the two positions predict.
	DistanceMS float64 `json:"distance_ms"`
}

// Control is what it costs a node to know the mesh.
type Control struct {
	Map           Usage `json:"map"`
	Overlay       Usage `json:"overlay"`
	Subscriptions Usage `json:"subscriptions"`
	// Dropped counts the QMEvents that it gave up on, by reason.
	Dropped map[string]uint64 `json:"dropped"`
}

// Usage counts state at its size on the wire, and QMEvents without their frames.
type Usage struct {
	Entries      int    `json:"entries"`
	StateBytes   int    `json:"state_bytes"`
	SentMessages uint64 `json:"sent_messages"`
	SentBytes    uint64 `json:"sent_bytes"`
}

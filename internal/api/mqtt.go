package api

import "time"

// MQTT describes a node's MQTT clients.
type MQTT struct {
	Address string `json:"address"`
	// Connected counts the clients, and Away the persistent sessions that have none.
	Connected int `json:"connected"`
	Away      int `json:"away"`
	// Retained counts the topics whose message was set or cleared here, and Copies those fetched from other nodes.
	Retained int `json:"retained"`
	Copies   int `json:"copies"`
	// Clients lists up to a thousand, by their ids.
	Clients []MQTTClient `json:"clients,omitempty"`
	// Refusals are the latest, one for each client, the oldest first.
	Refusals []MQTTRefusal `json:"refusals,omitempty"`
}

// MQTTClient is one session.
type MQTTClient struct {
	ID         string `json:"id"`
	User       string `json:"user,omitempty"`
	Connected  bool   `json:"connected"`
	Persistent bool   `json:"persistent"`
	// Filters counts its topic filters. Subscriptions lists them as far as there is room.
	Filters       int                `json:"filters"`
	Subscriptions []MQTTSubscription `json:"subscriptions,omitempty"`
}

// MQTTSubscription is a topic filter.
type MQTTSubscription struct {
	Filter string `json:"filter"`
	QoS    int    `json:"qos"`
	// Names are those of its subscriptions in the mesh.
	Names []string `json:"names"`
}

// MQTTRefusal is something that a client asked for in vain. MQTT 3.1.1 has no way to tell it why.
type MQTTRefusal struct {
	Time   time.Time `json:"time"`
	Client string    `json:"client"`
	User   string    `json:"user,omitempty"`
	Reason string    `json:"reason"`
}

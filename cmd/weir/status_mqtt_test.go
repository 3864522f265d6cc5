package main

import (
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/api"
)

func TestStatusShowsMQTTClientsAndRefusals(t *testing.T) {
	var out strings.Builder
	printStatus(&out, api.Status{MQTT: &api.MQTT{
		Address: "mqtt://127.0.0.1:1883", Connected: 1, Away: 1,
		Clients: []api.MQTTClient{
			{ID: "historian", Persistent: true, Filters: 3, Subscriptions: []api.MQTTSubscription{{Filter: "plant/#", QoS: 1, Names: []string{"mqtt-historian"}}}},
			{ID: "pump", User: "plc", Connected: true},
		},
		Refusals: []api.MQTTRefusal{{Client: "new\x1b[2J", Reason: "it asked for MQTT 5"}},
	}})
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"1883, 1 connected, 1 away", "it asked for MQTT 5", "historian - away plant/# 1 mqtt-historian", "away (2 more)", "pump plc connected - - -",
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "\x1b") {
			t.Errorf("got %q, want %q in it, and no escape", got, want)
		}
	}
}

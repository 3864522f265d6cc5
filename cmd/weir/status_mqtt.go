package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/api"
)

func mqttSummary(m *api.MQTT) []string {
	if m == nil {
		return nil
	}
	return []string{fmt.Sprintf("%s, %d connected, %d away, %d retained here, %d copied from other nodes", m.Address, m.Connected, m.Away, m.Retained, m.Copies)}
}

func mqttRefusals(m *api.MQTT) (lines []string) {
	if m == nil {
		return nil
	}
	for _, r := range m.Refusals {
		lines = append(lines, fmt.Sprintf("%s at %s: %s", r.Client, printableTime(r.Time), r.Reason))
	}
	return lines
}

// statusDevices has a row for each filter, and one for a client whose filters are not all listed or that has none.
func statusDevices(m *api.MQTT) [][]string {
	if m == nil {
		return nil
	}
	rows := [][]string{{"MQTT CLIENT", "USER", "STATE", "FILTER", "QOS", "FOR WEIR WHY"}}
	for _, c := range m.Clients {
		state := "away"
		switch {
		case c.Connected && c.Persistent:
			state = "connected, persistent"
		case c.Connected:
			state = "connected"
		}
		user := cmp.Or(c.User, "-")
		for _, s := range c.Subscriptions {
			rows = append(rows, []string{c.ID, user, state, s.Filter, fmt.Sprint(s.QoS), strings.Join(s.Names, " ")})
		}
		if more := c.Filters - len(c.Subscriptions); more > 0 {
			rows = append(rows, []string{c.ID, user, state, fmt.Sprintf("(%d more)", more), "-", "-"})
		} else if c.Filters == 0 {
			rows = append(rows, []string{c.ID, user, state, "-", "-", "-"})
		}
	}
	return rows
}

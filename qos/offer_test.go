package qos_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/qos"
)

var badGroups = []string{"", "/plant", "plant/", "plant//north", "plant.north", "two words", "a,b", strings.Repeat("g/", 128) + "g"}

func TestSetReadsEachAttribute(t *testing.T) {
	for _, c := range []struct {
		name, value string
		want        qos.Offer
	}{
		{name: "priority", value: "0"},
		{name: "priority", value: " 9\t", want: qos.Offer{Priority: 9}},
		{name: "maxlatency", value: "250ms", want: qos.Offer{MaxLatency: 250 * time.Millisecond}},
		{name: "validity", value: "1m30s", want: qos.Offer{Validity: 90 * time.Second}},
		{name: "validity", value: "87600h", want: qos.Offer{Validity: 87600 * time.Hour}},
		{name: "expirytime", value: "2030-01-02T15:04:05.25+02:00", want: qos.Offer{ExpiryTime: time.Date(2030, 1, 2, 13, 4, 5, 25e7, time.UTC)}},
		{name: "supersede", value: "true", want: qos.Offer{Supersede: true}},
		{name: "supersede", value: "false"},
		{name: "delivery", value: "at-most-once"},
		{name: "delivery", value: "at-least-once", want: qos.Offer{Delivery: qos.AtLeastOnce}},
		{name: "delivery", value: "exactly-once", want: qos.Offer{Delivery: qos.ExactlyOnce}},
		{name: "paths", value: "2", want: qos.Offer{Paths: 2}},
		{name: "quality", value: "0.9", want: qos.Offer{Quality: qos.OverallQuality(0.9)}},
		{name: "period", value: "100ms", want: qos.Offer{Period: 100 * time.Millisecond}},
		{name: "bandwidth", value: "64KiB", want: qos.Offer{Bandwidth: 64 << 10}},
		{name: "bandwidth", value: "10Mbit/s", want: qos.Offer{Bandwidth: 1_250_000}},
		{name: "confidentiality", value: " plant/north ", want: qos.Offer{Confidentiality: "plant/north"}},
		{name: "colour", value: "red"},
	} {
		var got qos.Offer
		err := got.Set(c.name, c.value)
		if got.ExpiryTime = got.ExpiryTime.UTC(); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s=%q: got %+v, %v; want %+v", c.name, c.value, got, err, c.want)
		}
	}
}

func TestSetRefusesAndLeavesTheOfferAlone(t *testing.T) {
	durations := []string{"", "5", "0s", "-1s", "soon", "87601h", "9999999999h"}
	for name, values := range map[string][]string{
		"priority":        {"", "-1", "10", "4.5", "high", strings.Repeat("9", 10000)},
		"maxlatency":      durations,
		"validity":        durations,
		"expirytime":      {"", "2030-01-02", "2030-01-02T15:04:05", "1893596645"},
		"supersede":       {"", "maybe"},
		"delivery":        {"", "twice"},
		"paths":           {"0", "3", "many"},
		"quality":         {"", "1.5", "precison=0.9"},
		"period":          durations,
		"bandwidth":       {"", "0", "-1", "1bit", "10Mb", "fast"},
		"confidentiality": badGroups,
	} {
		for _, value := range values {
			before := qos.Offer{
				Priority: 7, MaxLatency: time.Second, Validity: time.Minute, ExpiryTime: time.Unix(1, 0), Supersede: true,
				Paths: 2, Quality: qos.OverallQuality(0.5), Period: time.Hour, Bandwidth: 9, Confidentiality: "plant",
			}
			got := before
			err := got.Set(name, value)
			if !errors.Is(err, qos.ErrMalformed) || !strings.Contains(err.Error(), name) || len(err.Error()) > 300 {
				t.Errorf("%s=%.20q: got %.400v, want a short %q that names the attribute", name, value, err, qos.ErrMalformed)
			}
			if !reflect.DeepEqual(got, before) {
				t.Errorf("%s=%.20q changed the offer to %+v", name, value, got)
			}
		}
	}
}

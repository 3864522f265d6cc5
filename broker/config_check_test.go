package broker

import (
	"errors"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/qos"
)

func TestZeroConfigGetsDefaults(t *testing.T) {
	want := Config{
		Listen: "127.0.0.1:4222", HTTP: "127.0.0.1:8422", Logger: slog.Default(), Horizon: new(64), Probe: 5 * time.Second,
		Limits: Limits{LinkQueueBytes: 16 << 20, StoreBytes: 1 << 30, DurableExpiry: 14 * 24 * time.Hour,
			EventBytes: 1088 << 10, Attributes: 1024, AttributeBytes: 128 << 10, Subscriptions: 250_000, Connections: 65_536,
			Operators: 500_000, QueryBytes: 64 << 20},
	}
	if got, err := (Config{}).checked(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestConfigAccepts(t *testing.T) {
	for _, c := range []Config{
		{Listen: "127.0.0.1:0", LinkListen: "127.0.0.1:0", HTTP: "127.0.0.1:0"},
		{Listen: "localhost:1", LinkListen: "[::1]:2", HTTP: "OFF"},
		{Listen: ":4222", LinkListen: "0.0.0.0:7422", Insecure: true},
		{Store: "store", Topics: []Topic{{Subject: "a", Delivery: qos.ExactlyOnce}}, Limits: Limits{StoreBytes: 1 << 20, DurableExpiry: time.Second}},
		{LinkListen: ":7422", Creds: "a.creds", Groups: []string{"plant/north"}},
		{Listen: ":4222", HTTP: ":8422", Users: []User{user("a", nil, nil)}},
		{Horizon: new(0), Probe: time.Second},
		{Horizon: new(16_384), Probe: 10 * time.Minute},
		{Peers: []string{"relay.example:7422", "[2001:db8::1]:7422", "192.0.2.1:1"}},
	} {
		if _, err := c.checked(); err != nil {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestConfigRefuses(t *testing.T) {
	for want, c := range map[string]Config{
		`name: "a.b" is not a valid name`:                                                {Name: "a.b"},
		"listen :4222 is open beyond this machine":                                       {Listen: ":4222"},
		"use 127.0.0.1:7422, or add --insecure":                                          {LinkListen: "[::]:7422"},
		"http gw.example:80 is open beyond":                                              {HTTP: "gw.example:80"},
		"listen :1 is open beyond this machine, and nothing authenticates it; add users": {Listen: ":1", Creds: "a.creds"},
		"http :1 is open beyond this machine, and nothing authenticates it; add users":   {HTTP: ":1", Creds: "a.creds"},
		"`weir keys issue DIR NODE` and give --creds":                                    {LinkListen: ":1", Users: []User{user("a", nil, nil)}},
		"give exactly one of password":                                                   {Users: []User{{Name: "a"}}},
		"the limit connections is -1":                                                    {Limits: Limits{Connections: -1}},
		"horizon is -1; give a number of nodes":                                          {Horizon: new(-1)},
		"probe is 1ms; give a duration from 1s":                                          {Probe: time.Millisecond},
		"max-priority is 10":                                                             {Topics: []Topic{{Subject: "a", MaxPriority: new(10)}}},
		"nest groups with /":                                                             {Topics: []Topic{{Subject: "a", Confidentiality: "a//b"}}},
		`listen "4222" is not HOST:PORT`:                                                 {Listen: "4222"},
		`listen "off" is not HOST:PORT`:                                                  {Listen: "off"},
		"has a bad port":                                                                 {Listen: "127.0.0.1:70000"},
		"has a bad host":                                                                 {Peers: []string{"192.0.2.300:1"}},
		"listen and http are both 127.0.0.1:8422":                                        {Listen: "127.0.0.1:8422"},
		`peer "nats-leaf://b:1" is a URL`:                                                {Peers: []string{"nats-leaf://user:secret@b:1"}},
		`peer ":7422" cannot be dialled`:                                                 {Peers: []string{":7422"}},
		`peer "b:0" cannot be dialled`:                                                   {Peers: []string{"b:0"}},
		"peer B:1 is given twice":                                                        {Peers: []string{"b:1", "B:1"}},
		"is this node's own link-listen":                                                 {LinkListen: "127.0.0.1:1", Peers: []string{"127.0.0.1:1"}},
		"group a is given twice":                                                         {Groups: []string{"a", "a"}},
		`"" is not a valid name`:                                                         {Groups: []string{""}},
		"has a bad key":                                                                  {Labels: map[string]string{"": "x"}},
		"give one line of UTF-8":                                                         {Labels: map[string]string{"a": "x\ny"}},
		"the subject is empty":                                                           {Topics: []Topic{{}}},
		`the topic "a" is given twice`:                                                   {Topics: []Topic{{Subject: "a"}, {Subject: "a"}}},
		`the topic "a": malformed QoS: priority is "10"`:                                 {Topics: []Topic{{Subject: "a", Priority: new(10)}}},
		`the topic "a": malformed QoS: validity is "-1s"`:                                {Topics: []Topic{{Subject: "a", Validity: -time.Second}}},
		`paths is "3"`:                                                                   {Topics: []Topic{{Subject: "a", Paths: 3}}},
		`quality is "1.5"`:                                                               {Topics: []Topic{{Subject: "a", Quality: "1.5"}}},
		`period is "-1s"`:                                                                {Topics: []Topic{{Subject: "a", Period: -time.Second}}},
		`bandwidth is "-1"`:                                                              {Topics: []Topic{{Subject: "a", Bandwidth: -1}}},
		"link-cost of b is 1000001":                                                      {LinkCosts: map[string]int64{"b": 1_000_001}},
		"trace is NaN":                                                                   {Topics: []Topic{{Subject: "a", Trace: new(math.NaN())}}},
		"give 1MiB or more":                                                              {Limits: Limits{StoreBytes: 1<<20 - 1}},
		"durable-expiry is 999ms":                                                        {Limits: Limits{DurableExpiry: 999 * time.Millisecond}},
		`delivery is "3"`:                                                                {Store: "store", Topics: []Topic{{Subject: "a", Delivery: 3}}},
		"promises at-least-once, and the node has no store":                              {Topics: []Topic{{Subject: "a", Delivery: qos.AtLeastOnce}}},
		"promises exactly-once, and the node has no store":                               {Store: "off", Topics: []Topic{{Subject: "a", Delivery: qos.ExactlyOnce}}},
		"give 2MiB or more":                                                              {Limits: Limits{LinkQueueBytes: -1}},
	} {
		if _, err := c.checked(); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

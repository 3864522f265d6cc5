package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/topology"
)

const (
	tanks   = "tanks"
	pumps   = "pumps"
	gateway = "gateway"
	mast    = "mast"
	control = "control"

	alarmSubject     = "plant.tank1.alarm"
	vibrationSubject = "plant.pump1.vibration"
	alarmsPerSecond  = 20

	uplinkBitsPerSecond = 2_000_000
	uplinkDelay         = 20 * time.Millisecond

	setupWait = time.Minute
)

var (
	plant = topology.Topology{
		Nodes: []string{control, mast, gateway, tanks, pumps},
		Links: []topology.Link{
			{A: tanks, B: gateway, Delay: time.Millisecond},
			{A: pumps, B: gateway, Delay: time.Millisecond},
			{A: gateway, B: control, Delay: uplinkDelay, BitsPerSecond: uplinkBitsPerSecond},
			{A: gateway, B: mast, Delay: 25 * time.Millisecond, BitsPerSecond: uplinkBitsPerSecond / 2},
			{A: mast, B: control, Delay: 25 * time.Millisecond},
		},
	}
	byUplink = []string{tanks, gateway, control}
	byMast   = []string{tanks, gateway, mast, control}

	// panels are the control room's subscriptions. Each gives `weir why` something else to say.
	panels = []api.SubRequest{
		{Name: "alarm-panel", Subject: "plant.*.alarm"},
		{Name: "low-level", Subject: "plant.*.level", Require: api.Require{"where": "value < 20"}},
		{Name: "pressure-trend", Subject: "plant.*.pressure", Require: api.Require{"every": "1s"}},
		{Name: "pump-balancer", Subject: "plant.*.vibration", Require: api.Require{"max-latency": "10ms"}},
	}
)

// refinery is the demo's mesh, and its sensors' flows to the control room.
type refinery struct {
	*lab.Lab
	alarms, vibration *load.Flow
}

func startRefinery(ctx context.Context) (*refinery, error) {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	mesh, err := lab.Start(ctx, plant, lab.Options{Controls: true, LevelAt: tanks, PressureAt: pumps, Configure: func(c *broker.Config) {
		c.Topics = []broker.Topic{{Subject: alarmSubject, Trace: new(1.0)}, {Subject: lab.ValveSubject, Trace: new(1.0)}}
	}})
	if err != nil {
		return nil, err
	}
	r := &refinery{Lab: mesh}
	if err := r.connectSensors(ctx); err != nil {
		return nil, errors.Join(err, r.close())
	}
	return r, nil
}

func (r *refinery) connectSensors(ctx context.Context) (err error) {
	controlRoom := r.Node(control).URL()
	if r.alarms, err = load.Open(ctx, r.Node(tanks).URL(), controlRoom, load.Alarms(alarmSubject, alarmsPerSecond)); err != nil {
		return err
	}
	if r.vibration, err = load.Open(ctx, r.Node(pumps).URL(), controlRoom, load.Bulk(vibrationSubject, 2*uplinkBitsPerSecond)); err != nil {
		return err
	}
	for _, request := range panels {
		request.Deliver = nats.NewInbox()
		if _, err := r.Conn(control).Subscribe(request.Deliver, func(*nats.Msg) {}); err != nil {
			return err
		}
		if _, err := api.Call[api.SubReply](ctx, r.Conn(control), api.SubjectSub, request); err != nil {
			return err
		}
	}
	return r.awaitRoute(ctx, byUplink)
}

// awaitRoute returns once the alarms take the given path.
func (r *refinery) awaitRoute(ctx context.Context, want []string) error {
	ctx, cancel := context.WithTimeout(ctx, setupWait)
	defer cancel()
	return r.Await(ctx, tanks, func(s api.Status) error {
		if path := lab.PathTo(s, control); !slices.Equal(path, want) {
			return fmt.Errorf("its route is %s, not %s", formatPath(path), formatPath(want))
		}
		return nil
	})
}

// drops adds up the nodes' counts by reason.
func (r *refinery) drops(ctx context.Context) (map[string]uint64, error) {
	total := map[string]uint64{}
	for _, name := range r.Names() {
		status, err := r.Status(ctx, name)
		if err != nil {
			return nil, err
		}
		for reason, count := range status.Dropped {
			total[reason] += count
		}
	}
	return total, nil
}

func (r *refinery) close() error {
	for _, flow := range []*load.Flow{r.alarms, r.vibration} {
		if flow != nil {
			flow.Close()
		}
	}
	return r.Close()
}

func formatPath(path []string) string { return strings.Join(path, " > ") }

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/qos"
)

const gaugeSubject = "plant.tank.pressure"

func connect(b *testing.B, mesh *lab.Lab, node string) *client.Client {
	c, err := client.Connect(mesh.Node(node).URL())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { c.Close() })
	return c
}

// subscribe subscribes to the gauges at the node control.
func subscribe(b *testing.B, mesh *lab.Lab, need qos.Requirement) *client.Subscription {
	ctx, cancel := context.WithTimeout(b.Context(), setupWait)
	defer cancel()
	sub, err := connect(b, mesh, "control").Subscribe(ctx, gaugeSubject, client.WithRequirement(need))
	if err != nil {
		b.Fatal(err)
	}
	return sub
}

// runGauge publishes readings of about 40 bytes on a schedule, until ctx ends.
func runGauge(ctx context.Context, b *testing.B, c *client.Client, source string, every time.Duration, offer map[string]string) {
	e := event.New()
	e.SetSource(source)
	e.SetType("sensor.reading")
	e.SetDataContentType(event.ApplicationJSON)
	for name, value := range offer {
		e.SetExtension(name, value)
	}
	start := time.Now()
	for n := 0; ctx.Err() == nil; n++ {
		e.SetID(strconv.Itoa(n))
		e.SetTime(time.Now())
		e.DataEncoded = fmt.Appendf(nil, `{"n":%d,"value":%.4f,"unit":"bar"}`, n, 3+rand.Float64())
		if err := c.Publish(b.Context(), gaugeSubject, e); err != nil {
			b.Error(err)
			return
		}
		time.Sleep(time.Until(start.Add(time.Duration(n+1) * every)))
	}
}

type arrival struct {
	node string
	at   time.Time
}

// receive lists what arrives until ctx ends.
func receive(ctx context.Context, sub *client.Subscription) []arrival {
	var arrivals []arrival
	for {
		msg, err := sub.Next(ctx)
		if err != nil {
			return arrivals
		}
		arrivals = append(arrivals, arrival{msg.Node, time.Now()})
	}
}

// uplinkBytes counts both directions of a node's link to control.
func uplinkBytes(mesh *lab.Lab, node string) float64 {
	return float64(mesh.Carried(node, "control") + mesh.Carried("control", node))
}

package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/qos"
)

func Example() {
	ctx := context.Background()
	// A node in this process. More often, `weir node` runs beside it.
	node, err := broker.Start(ctx, broker.Config{Name: "field", Listen: "127.0.0.1:0", HTTP: "off", Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer node.Close()

	c, err := client.Connect(node.URL())
	check(err)
	defer c.Close()

	alarms, err := c.Subscribe(ctx, "plant.*.alarm")
	check(err)

	e := event.New()
	e.SetID("1")
	e.SetSource("/plant/tank1")
	e.SetType("com.example.level.high")
	e.SetExtension("priority", 9)
	e.SetExtension("validity", "30s")
	check(e.SetData(event.ApplicationJSON, map[string]float64{"level": 97.5}))
	check(c.Publish(ctx, "plant.tank1.alarm", e))
	check(c.Flush(ctx))

	msg, err := alarms.Next(ctx)
	check(err)
	fmt.Println(msg.Subject, "from", msg.Node, string(msg.Event.Data()))
	// Output: plant.tank1.alarm from field {"level":97.5}
}

func ExampleWithRequirement() {
	ctx := context.Background()
	node, err := broker.Start(ctx, broker.Config{Name: "field", Listen: "127.0.0.1:0", HTTP: "off", Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer node.Close()

	c, err := client.Connect(node.URL())
	check(err)
	defer c.Close()

	high, err := c.Subscribe(ctx, "plant.*.pressure",
		client.WithName("high-pressure"),
		client.WithRequirement(qos.Requirement{Where: "value > 3.5", MinQuality: qos.OverallQuality(0.8)}))
	check(err)

	for _, gauge := range []struct{ source, quality string }{{"/gauges/1", "0.6"}, {"/gauges/2", "0.9"}} {
		e := event.New()
		e.SetID("1")
		e.SetSource(gauge.source)
		e.SetType("com.example.pressure")
		e.SetExtension("quality", gauge.quality) // a string, as attributes have no fractions
		check(e.SetData(event.ApplicationJSON, map[string]float64{"value": 4.2}))
		check(c.Publish(ctx, "plant.tank1.pressure", e))
	}

	msg, err := high.Next(ctx)
	check(err)
	fmt.Println("got an event from", msg.Event.Source())

	verdicts, err := c.Why(ctx, "high-pressure")
	check(err)
	for _, v := range verdicts {
		if v.State != qos.Delivering {
			fmt.Printf("%s is %v: %s\n", v.Source, v.State, v.Reason)
		}
	}
	// Output:
	// got an event from /gauges/2
	// /gauges/1 is rejected: its quality is 0.6, but min-quality is 0.8
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

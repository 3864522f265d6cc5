package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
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

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

package client_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/qos"
)

// Each event has its effect exactly once, though the consumer stops between an
// effect and its acknowledgement.
func ExampleWithProcessed() {
	ctx := context.Background()
	store, err := os.MkdirTemp("", "weir")
	check(err)
	defer os.RemoveAll(store)
	node, err := broker.Start(ctx, broker.Config{Store: store, Listen: "127.0.0.1:0", HTTP: "off", Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer node.Close()
	c, err := client.Connect(node.URL())
	check(err)
	defer c.Close()

	// This stands for a database, in which one transaction changes both.
	var db struct {
		litres   int
		receipts []string
	}
	start := func() *client.Subscription {
		sub, err := c.Subscribe(ctx, "plant.*.batch",
			client.WithName("ledger"),
			client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce}),
			client.WithProcessed(db.receipts...))
		check(err)
		check(sub.Flush(ctx)) // now those receipts may be forgotten
		return sub
	}
	process := func(sub *client.Subscription) *client.Message {
		msg, err := sub.Next(ctx)
		check(err)
		var litres int
		check(msg.Event.DataAs(&litres))
		db.litres, db.receipts = db.litres+litres, []string{msg.Receipt}
		return msg
	}

	sub := start()
	for i, litres := range []int{100, 20, 3} {
		e := event.New()
		e.SetID(strconv.Itoa(i))
		e.SetSource("/plant/tank1")
		e.SetType("com.example.batch")
		e.SetExtension("delivery", "exactly-once")
		check(e.SetData(event.ApplicationJSON, litres))
		_, err := c.Store(ctx, "plant.tank1.batch", e)
		check(err)
	}
	check(process(sub).Ack(ctx))
	process(sub)
	check(sub.Close()) // as a crash would, before the acknowledgement

	check(process(start()).Ack(ctx))
	fmt.Println(db.litres, "litres")
	// Output: 123 litres
}

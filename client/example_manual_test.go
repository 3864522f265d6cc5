package client_test

import (
	"context"
	"log"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/qos"
)

// docs/api.md quotes these examples.

func ExampleConnect() {
	ctx := context.Background()
	c, err := client.Connect("nats://127.0.0.1:4222") // github.com/weir-mesh/weir/client
	check(err)
	sub, err := c.Subscribe(ctx, "plant.*.alarm") // returns once every reachable node knows
	check(err)

	e := event.New() // github.com/cloudevents/sdk-go/v2/event
	e.SetID("1")
	e.SetSource("/plant/tank1")
	e.SetType("com.example.level.high")
	e.SetExtension("priority", 9)
	check(c.Publish(ctx, "plant.tank1.alarm", e)) // carries the trace context of ctx
	check(c.Flush(ctx))                           // the node has taken it

	msg, err := sub.Next(ctx)
	check(err)
	log.Println(msg.Subject, msg.Node, msg.Event)
}

func ExampleClient_Why() {
	ctx := context.Background()
	c, err := client.Connect("nats://127.0.0.1:4222")
	check(err)
	sub, err := c.Subscribe(ctx, "plant.*.pressure",
		client.WithName("pressure"),
		client.WithRequirement(qos.Requirement{Where: "value > 3.5", MaxLatency: 50 * time.Millisecond}),
		client.WithVerdicts(func(v client.Verdict) { log.Println(v.Source, v.State, v.Reason) }))
	check(err)

	verdicts, err := c.Why(ctx, "pressure") // from any node
	check(err)
	log.Println(verdicts)
	check(sub.Close())
}

func ExampleClient_SignWith() {
	ctx := context.Background()
	c, err := client.Connect("nats://127.0.0.1:4222")
	check(err)
	e := event.New()
	e.SetID("1")
	e.SetSource("/control")
	e.SetType("com.example.valve.close")

	sub, err := c.Subscribe(ctx, "plant.*.valve", client.WithRequirement(qos.Requirement{
		Confidential: "plant",
		SignedBy:     "weir-pub-…", // the lines of .pub files, joined by commas
	}))
	check(err)

	check(c.SignWith("keys/ops.key")) // from now on, c signs every event, request and reply
	e.SetExtension("confidentiality", "plant")
	check(c.Publish(ctx, "plant.tank1.valve", e))
	check(sub.Close())
}

// ledger stands for a database, in which one transaction keeps an event's effect and its receipt.
type ledger struct{ receipts []string }

func (l *ledger) Commit(_ event.Event, receipt string) error {
	l.receipts = []string{receipt}
	return nil
}

func ExampleMessage_Ack() {
	ctx := context.Background()
	c, err := client.Connect("nats://127.0.0.1:4222")
	check(err)
	var db ledger
	sub, err := c.Subscribe(ctx, "plant.*.batch",
		client.WithName("ledger"),
		client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce}),
		client.WithProcessed(db.receipts...)) // none at the first start
	check(err)

	msg, err := sub.Next(ctx)
	check(err)
	check(db.Commit(msg.Event, msg.Receipt))
	check(msg.Ack(ctx)) // now the receipt may be forgotten
}

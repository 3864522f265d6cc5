package broker

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	cloudevent "github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

func TestPublisherFollowsAReloadedGuarantee(t *testing.T) {
	for name, users := range map[string][]User{"no users": nil, "users": {user("admin", everything, everything)}} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t, Config{Store: t.TempDir(), Users: users}, time.Now)
			publisher, err := client.Connect(s.URL(), nats.Token("admin"), nats.Timeout(patience))
			must(t, err)
			defer publisher.Close()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			reading := cloudevent.New()
			reading.SetID("1")
			reading.SetSource("gauge")
			reading.SetType("level")
			store := func() (err error) {
				eventually(t, "the publisher is connected", func() bool {
					_, err = publisher.Store(ctx, "level", reading)
					return !errors.Is(err, client.ErrConnectionLost)
				})
				return err
			}
			sub := s.subscribe("other")

			if err := store(); !errors.Is(err, client.ErrInvalidEvent) {
				t.Fatalf("with no topic, got %v", err)
			}
			must(t, s.change(func(c *Config) { c.Topics = []Topic{{Subject: "level", Delivery: qos.AtLeastOnce}} }))
			eventually(t, "it knows of the guarantee", func() bool { return store() == nil })
			must(t, s.change(func(c *Config) { c.Topics = nil }))
			if err := store(); !errors.Is(err, client.ErrInvalidEvent) {
				t.Errorf("with the topic gone, got %v", err)
			}

			s.publish("other", []byte("still here"))
			expect(t, sub, "still here")
		})
	}
}

func TestReloadDisconnectsOnlyThePublishersThatItMisleads(t *testing.T) {
	s := guarded(t, Config{Store: t.TempDir(), Users: []User{user("ann", []string{"plant.>"}, everything), user("bob", []string{"office.>"}, nil)}})
	ann, bob, unasked, subscriber := s.as("ann"), s.as("bob"), s.as("ann"), s.as("ann")
	call[api.TopicsReply](ann, api.SubjectTopics, nil)
	call[api.TopicsReply](bob, api.SubjectTopics, nil)
	inbox := subscriber.private("plant.>")
	must(t, subscriber.nc.PublishRequest(api.SubjectTopics, inbox.Subject, nil))
	next(t, inbox)

	must(t, s.change(func(c *Config) { c.Topics = []Topic{{Subject: "plant.level", Delivery: qos.AtLeastOnce}} }))
	eventually(t, "ann's publisher is disconnected", ann.nc.IsClosed)
	for _, stays := range []*site{bob, unasked, subscriber} {
		stays.flush()
	}
}

func TestOnlyGuaranteesAndConfidentialityConcernPublishers(t *testing.T) {
	kept, secret := Topic{Subject: "plant.>", Delivery: qos.AtLeastOnce}, Topic{Subject: "recipe", Confidentiality: "plant"}
	for name, c := range map[string]struct {
		after []Topic
		want  []string
	}{
		"another order":     {[]Topic{secret, kept}, nil},
		"another priority":  {[]Topic{secret, {Subject: "plant.>", Delivery: qos.AtLeastOnce, Priority: new(9)}}, nil},
		"an ordinary topic": {[]Topic{kept, secret, {Subject: "office.>"}}, nil},
		"an exception":      {[]Topic{kept, secret, {Subject: "plant.noise"}}, []string{"plant.noise"}},
		"no guarantee":      {[]Topic{secret, {Subject: "plant.>"}}, []string{"plant.>"}},
		"another group":     {[]Topic{kept, {Subject: "recipe", Confidentiality: "plant/north"}}, []string{"recipe", "recipe"}},
	} {
		if got := changedPromises([]Topic{kept, secret}, c.after); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

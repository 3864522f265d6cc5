package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/telemetry/otlptest"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/qos"
)

// Each secret starts alike, and nothing else does.
const (
	secret       = "s3cr3t"
	secretBody   = `{"value":5,"recipe":"` + secret + `-body"}`
	secretReply  = `{"value":5,"recipe":"` + secret + `-reply"}`
	secretFilter = `value > 3 && recipe != "` + secret + `-filter"`
	// A link sends a header or a body as its difference from the last, so these share nothing with the secrets.
	openBody   = `"ordinary-reading"`
	openFilter = `data != "ordinary-filter"`
)

var guarantees = []qos.Delivery{qos.AtMostOnce, qos.AtLeastOnce, qos.ExactlyOnce}

// carried is field → carrier → control, of which the carrier is outside the group plant.
type carried struct {
	field, carrier, control *site
	links                   *capture
}

func startCarried(t *testing.T, withCreds bool) carried {
	t.Helper()
	a := newAuthority(t)
	config := func(name string, peers []string, groups ...string) broker.Config {
		if withCreds {
			return broker.Config{Creds: a.issue(name, groups...), Peers: peers, NoCompression: true}
		}
		return broker.Config{Name: name, Groups: groups, Peers: peers, NoCompression: true}
	}
	var m carried
	m.carrier = startSite(t, config("carrier", nil, "telco"))
	m.links = startCapture(t, m.carrier.LinkAddr())
	m.field = startSite(t, config("field", []string{m.links.address}, "plant/north"))
	m.control = startSite(t, config("control", []string{m.links.address}, "plant"))
	if horizon.IsZero(t) {
		testmesh.Eventually(t, "the carrier's links", func() bool {
			return len(m.carrier.status().Routes) == 2 && m.field.linked("carrier") && m.control.linked("carrier")
		})
	} else {
		awaitRoutes(t, m.field, m.carrier, m.control)
	}
	return m
}

// TestAnOutsiderCarriesWhatItCannotRead is not parallel, as the collector is named in the environment.
func TestAnOutsiderCarriesWhatItCannotRead(t *testing.T) {
	for name, withCreds := range map[string]bool{"with credentials": true, "without": false} {
		t.Run(name, func(t *testing.T) {
			collector := otlptest.Start(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
			t.Setenv("OTEL_METRICS_EXPORTER", "none")
			t.Setenv("OTEL_TRACES_SAMPLER", "always_on")
			m := startCarried(t, withCreds)

			var answers []byte
			for _, delivery := range guarantees {
				answers = append(answers, m.sendSecrets(t, delivery)...)
				m.askSecrets(t, delivery)
			}
			trace := askRaw(m.carrier, api.SubjectTrace, api.TraceRequest{Subject: ">"})
			answers = slices.Concat(answers, trace, askRaw(m.carrier, api.SubjectStatus, struct{}{}))
			must(t, m.carrier.Close())
			spans, err := json.Marshal(slices.DeleteFunc(collector.Spans(), func(s otlptest.Span) bool { return s.Resource["weir.node"] != "carrier" }))
			must(t, err)

			for what, seen := range map[string]struct {
				content []byte
				// controls show that a secret would have been seen.
				controls []string
			}{
				"links":   {m.links.bytes(), map[bool][]string{false: {"ordinary-reading", "ordinary-filter"}}[withCreds]},
				"store":   {filesIn(t, m.carrier.config.Store), []string{"ordinary-reading"}},
				"log":     {m.carrier.log.bytes(), []string{"link up"}},
				"spans":   {spans, []string{"recipe.exactly-once", "ask.exactly-once"}},
				"answers": {answers, []string{"ordinary-filter", `"hops"`, "/mixer"}},
			} {
				if i := bytes.Index(seen.content, []byte(secret)); i >= 0 {
					t.Errorf("the carrier's %s hold a secret: %q", what, seen.content[max(i-200, 0):min(i+100, len(seen.content))])
				}
				for _, control := range seen.controls {
					if !bytes.Contains(seen.content, []byte(control)) {
						t.Errorf("the carrier's %s, of %d bytes, lack %s", what, len(seen.content), control)
					}
				}
			}
			if links := m.links.bytes(); withCreds && (len(links) == 0 || bytes.Contains(links, []byte("ordinary"))) {
				t.Errorf("the %d bytes on the links are not TLS", len(links))
			}
		})
	}
}

func askRaw[Request api.TraceRequest | api.WhyRequest | struct{}](s *site, subject string, request Request) []byte {
	s.t.Helper()
	reply, err := api.Call[json.RawMessage](testmesh.Context(s.t), s.plainClient(), subject, request)
	must(s.t, err)
	return reply
}

// sendSecrets returns what the carrier is told of the subscriptions.
func (m carried) sendSecrets(t *testing.T, delivery qos.Delivery) (answers []byte) {
	subject, suffix := "recipe."+delivery.String(), "-"+delivery.String()
	plainInside, plainOutside := m.control.overhear(subject), m.carrier.overhear(subject)
	member := m.control.subscribe("member"+suffix, subject, qos.Requirement{Delivery: delivery, Confidential: "plant", Where: secretFilter})
	open := m.control.subscribe("open"+suffix, subject, qos.Requirement{Delivery: delivery, Where: openFilter})
	outsider := m.carrier.subscribe("outsider"+suffix, subject, qos.Requirement{Delivery: delivery})

	mixer := m.field.sensor("/mixer", subject, offer{"confidentiality": "plant", "delivery": delivery.String(), "note": secret + "-attribute"})
	mixer.publish(mixer.event("filtered", []byte(`{"value":1,"recipe":"`+secret+`-low"}`)), mixer.event("sealed", []byte(secretBody)))
	if got := member.next(); got.Event.ID() != "sealed" || string(got.Event.Data()) != secretBody {
		t.Errorf("%v: the member got %v", delivery, got.Event)
	}
	if _, got := plainInside(), plainInside(); string(got.Data) != secretBody {
		t.Errorf("%v: the member's plain subscriber got %s", delivery, got.Data)
	}
	outsider.awaitExplained(verdict{source: "/mixer", state: qos.Rejected, rule: qos.GD, cause: "confidentiality", says: []string{"group plant"}})

	// These reasons would quote the filter and the data.
	for source, c := range map[string]struct{ body, cause string }{
		"/low": {`{"value":1}`, "where"}, "/broken": {`{"value":"` + secret + `-text"}`, "filter-fault"},
	} {
		s := m.field.sensor(source, subject, mixer.offer)
		s.publish(s.event("held", []byte(c.body)))
		member.awaitWhy(verdict{source: source, state: qos.Rejected, cause: c.cause})
	}

	gauge := m.field.sensor("/gauge", subject, offer{"delivery": delivery.String()})
	gauge.publish(gauge.event("ordinary", []byte(openBody)))
	outsider.expect("ordinary")
	if got := plainOutside(); string(got.Data) != openBody {
		t.Errorf("%v: the outsider's plain subscriber got %s", delivery, got.Data)
	}
	member.awaitExplained(verdict{source: "/gauge", state: qos.Rejected, cause: "confidential"})

	for _, sub := range []*subscriber{member, open, outsider} {
		answers = append(answers, askRaw(m.carrier, api.SubjectWhy, api.WhyRequest{Name: sub.name})...)
	}
	return fmt.Appendf(answers, "%+v", outsider.advice())
}

func (m carried) askSecrets(t *testing.T, delivery qos.Delivery) {
	subject, ctx := "ask."+delivery.String(), testmesh.Context(t)
	responder := m.control.subscribe("responder-"+delivery.String(), subject, qos.Requirement{Delivery: delivery})
	asker := m.field.sensor("/asker", subject, offer{"confidentiality": "plant", "delivery": delivery.String()})
	responded := make(chan error, 1)
	go func() {
		request, err := responder.Next(ctx)
		if err == nil { // the reply names no group of its own
			err = errors.Join(request.Respond(ctx, sensor{source: "/responder"}.event("reply", []byte(secretReply))), request.Ack(ctx))
		}
		responded <- err
	}()
	reply, err := asker.client.Request(ctx, subject, asker.event("request", []byte(secretBody)))
	must(t, errors.Join(err, <-responded))
	if string(reply.Event.Data()) != secretReply {
		t.Errorf("%v: got the reply %v", delivery, reply.Event)
	}
}

func TestALongerPathInsideTheGroupIsPreferred(t *testing.T) {
	m := start(t, lab.Options{Configure: func(c *broker.Config) {
		if c.Name != "carrier" {
			c.Groups = []string{"plant"}
		}
	}},
		link("field", "carrier", 0), link("carrier", "control", 0),
		link("field", "yard", 40*time.Millisecond), link("yard", "gate", 40*time.Millisecond), link("gate", "control", 40*time.Millisecond))
	m.awaitRoute("field", "control")
	must(t, m.Await(testmesh.Context(t), "field", func(s api.Status) error {
		if path := lab.PathTo(s, "control"); !slices.Contains(path, "carrier") {
			return fmt.Errorf("its path is %v", path)
		}
		return nil
	}))
	for _, delivery := range guarantees {
		subject := "recipe." + delivery.String()
		sub := m.subscribe("control", delivery.String(), subject, qos.Requirement{Delivery: delivery})
		m.sensor("field", "/mixer", subject, offer{"confidentiality": "plant", "delivery": delivery.String()}).sendValues(1)
		sub.expect("1")
		sub.awaitWhy(verdict{source: "/mixer", path: "field yard gate control"})
	}
	if sent := m.sentTo("carrier"); sent > 0 {
		t.Errorf("%d events went to the carrier", sent)
	}
	sub := m.subscribe("control", "open", "level", qos.Requirement{})
	m.sensor("field", "/gauge", "level", nil).sendValues(1)
	sub.awaitWhy(verdict{source: "/gauge", path: "field carrier control"})
}

package broker

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/qos"
)

// change reconfigures a node with an edit of what it has.
func (s *site) change(edit func(*Config)) error {
	config := s.given
	config.Users = slices.Clone(config.Users)
	edit(&config)
	return s.Reconfigure(config)
}

func (s *site) request(method, path, token string, body io.Reader) *http.Response {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.HTTPURL()+path, body)
	must(s.t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	response, err := (&http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}).Do(r)
	must(s.t, err)
	s.t.Cleanup(func() { response.Body.Close() })
	return response
}

// presence is one user's subscriptions to plant.>, by every way in.
type presence struct {
	*site
	plain, private *nats.Subscription
	stream         *bufio.Reader
	device         *mqtttest.Client
}

func (s *site) enter(token string) presence {
	s.t.Helper()
	p := presence{site: s.as(token), device: mqtttest.Dial(s.t, s.MQTTURL(), mqtttest.Options{ID: "device", Username: "any", Password: token})}
	p.plain, p.private = p.listen("plant.>", ""), p.site.private("plant.>")
	p.device.Subscribe("plant/#", 0, 0)
	p.stream = bufio.NewReader(s.request(http.MethodGet, "/v1/events/plant.>", token, nil).Body) //nolint:bodyclose // at the end of the test
	return p
}

func (p presence) expect(body string) {
	p.t.Helper()
	expect(p.t, p.plain, body)
	expect(p.t, p.private, body)
	p.device.Expect("plant/x=" + body + " q0")
	for line := ""; !strings.Contains(line, body); {
		var err error
		line, err = p.stream.ReadString('\n')
		must(p.t, err)
	}
}

func TestReloadLogsOutOnlyTheUsersThatChanged(t *testing.T) {
	plant := []string{"plant.>"}
	renewed := user("ann", plant, plant)
	renewed.TokenHash = user("new-token", nil, nil).TokenHash
	for name, c := range map[string]struct {
		ann []User
		// token still logs in, if any does.
		token string
	}{
		"removed":      {},
		"a new secret": {[]User{renewed}, "new-token"},
		"fewer rights": {[]User{user("ann", nil, []string{"office.>"})}, "ann"},
	} {
		t.Run(name, func(t *testing.T) {
			s := guarded(t, Config{MQTT: "127.0.0.1:0", Users: []User{user("ann", plant, plant), user("bob", nil, plant)}})
			ann, bob := s.enter("ann"), s.enter("bob")
			s.publish("plant.x", []byte("before"))
			ann.expect("before")
			bob.expect("before")
			ofTwo := s.status().Subscriptions.Local

			must(t, s.change(func(config *Config) {
				config.Users = slices.Concat(c.ann, config.Users[1:], []User{user("cy", nil, plant)})
			}))
			cy := s.enter("cy")
			s.publish("plant.x", []byte("secret"))
			bob.expect("secret")
			cy.expect("secret")

			eventually(t, "ann's connection is closed", ann.nc.IsClosed)
			ann.device.AwaitHangUp()
			if rest, err := io.ReadAll(ann.stream); err != nil || strings.Contains(string(rest), "secret") {
				t.Errorf("ann's stream ends with %q and %v", rest, err)
			}
			eventually(t, "only bob's and cy's subscriptions are left", func() bool { return s.status().Subscriptions.Local == ofTwo })
			if !s.core.Healthy() || strings.Contains(s.log.String(), "level=ERROR") {
				t.Error("the node is not well")
			}

			post := func(token string) int {
				return s.request(http.MethodPost, "/v1/events/plant.x", token, strings.NewReader("1")).StatusCode //nolint:bodyclose // at the end of the test
			}
			if c.token != "ann" {
				_, err := nats.Connect(s.URL(), nats.Token("ann"), nats.Timeout(patience))
				device := mqtttest.Try(t, s.MQTTURL(), mqtttest.Options{ID: "d", Username: "any", Password: "ann"})
				if status := post("ann"); !errors.Is(err, nats.ErrAuthorization) || device.Code == 0 || status != http.StatusUnauthorized {
					t.Errorf("the old token gets %v from NATS, %d from MQTT and %d from HTTP", err, device.Code, status)
				}
			}
			switch c.token {
			case "ann":
				refused(s.as("ann"), api.CodeForbidden, api.SubjectTrace, api.TraceRequest{Subject: "plant.x"})
				if status := post("ann"); status != http.StatusForbidden {
					t.Errorf("with no right to publish, ann gets %d", status)
				}
			case "new-token":
				again := s.enter(c.token)
				s.publish("plant.x", []byte("again"))
				again.expect("again")
			}
		})
	}
}

func TestPersistentSessionGetsNothingBeyondItsUsersNewRights(t *testing.T) {
	s := guarded(t, Config{MQTT: "127.0.0.1:0", Store: t.TempDir(), Users: []User{user("ann", nil, []string{"plant.>"})}})
	options := mqtttest.Options{ID: "device", Username: "any", Password: "ann", Persistent: true}
	device := mqtttest.Dial(t, s.MQTTURL(), options)
	device.Subscribe("plant/+", 1, 1)
	must(t, s.change(func(c *Config) { c.Users[0].Subscribe.Deny = []string{"plant.recipe"} }))
	device.AwaitHangUp()
	for _, subject := range []string{"plant.recipe", "plant.level"} {
		_, err := s.nc.RequestMsg(message(subject, []byte("1"), "ce-delivery", "at-least-once"), patience)
		must(t, err)
	}
	mqtttest.Dial(t, s.MQTTURL(), options).Expect("plant/level=1 q1")
}

func TestReloadMovesToAnotherPeerAndLosesNothing(t *testing.T) {
	control := newSite(t, "control")
	east, west := newSite(t, "east", control.LinkAddr()), newSite(t, "west", control.LinkAddr())
	slow := via(t, east, netem.Shape{BitsPerSecond: 2e6})
	field := newSite(t, "field", slow.Addr())
	settle(control, east, west, field)
	sub := control.subscribe("x")
	const batch = 100
	sent := 0
	send := func() {
		for range batch {
			field.publish("x", noise(1000), "n", strconv.Itoa(sent))
			sent++
		}
		must(t, field.nc.Flush())
	}
	send()
	must(t, field.change(func(c *Config) { c.Peers = []string{west.LinkAddr()} }))
	for n := range sent {
		if got := next(t, sub).Header.Get("n"); got != strconv.Itoa(n) {
			t.Fatalf("got event %s, want %d", got, n)
		}
	}
	east.awaitLog("has taken the address off its peers")
	eventually(t, "the way leads through west", func() bool { return !field.linkTo("east").Up && field.linkTo("west").Up })

	must(t, field.change(func(c *Config) { c.Peers = []string{west.LinkAddr(), "127.0.0.1:1"} }))
	eventually(t, "a peer that is not there is a problem", func() bool { return len(field.status().Problems) == 1 })
	must(t, field.change(func(c *Config) { c.Peers = c.Peers[:1] }))
	eventually(t, "it is none once removed", func() bool { return len(field.status().Problems) == 0 })
	field.publish("x", []byte("last"))
	expect(t, sub, "last")
	if strings.Contains(west.log.String(), "taken the address") {
		t.Error("the link that stayed in the list was closed")
	}
}

func TestReloadedTopicsApplyToKnownSubjects(t *testing.T) {
	s := startSite(t, Config{Store: t.TempDir()}, time.Now)
	s.publish("alarm", nil)
	s.flush()
	must(t, s.change(func(c *Config) {
		c.Topics = []Topic{{Subject: "alarm", Delivery: qos.AtLeastOnce, MaxPriority: new(5)}}
	}))
	reply, err := s.nc.RequestMsg(message("alarm", nil, "ce-priority", "9"), patience)
	must(t, err)
	if events := s.status().Events; string(reply.Data) != `{"ok":true,"owed":0}` || events.Capped != 1 {
		t.Errorf("got the answer %s and the counts %+v, want an event that is stored and capped", reply.Data, events)
	}
}

func TestBadReloadChangesNothing(t *testing.T) {
	s := guarded(t, Config{Users: []User{user("ann", everything, everything)}})
	ann, before := s.as("ann"), s.given
	for says, spoil := range map[string]func(*Config){
		"is not HOST:PORT": func(c *Config) { c.Peers = []string{"nowhere"} },
		"missing.pem":      func(c *Config) { c.TLS = TLS{Cert: "missing.pem", Key: "missing.key"} },
		"restart it":       func(c *Config) { c.Users = nil },
		"only a restart changes": func(c *Config) {
			c.Store, c.Topics = t.TempDir(), []Topic{{Subject: "a", Delivery: qos.AtLeastOnce}}
		},
	} {
		err := s.change(func(c *Config) {
			c.Users, c.Labels = c.Users[1:], map[string]string{"new": "label"}
			spoil(c)
		})
		if !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error with %q", err, says)
		}
	}
	if labels := ann.status().Labels; len(labels) > 0 || !reflect.DeepEqual(s.given, before) {
		t.Errorf("the node has the labels %v and the config %+v", labels, s.given)
	}
}

// A new field of Config must be reloaded, or named when it changes.
func TestEveryKeyIsReloadedOrNeedsARestart(t *testing.T) {
	reloaded := []string{"Peers", "Topics", "Users", "Labels", "Restrictions", "Logger", "LogLevel"}
	base, err := Config{}.checked()
	must(t, err)
	var spoil func(reflect.Value)
	spoil = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.String:
			v.SetString("other")
		case reflect.Bool:
			v.SetBool(true)
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		case reflect.Map:
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(reflect.Zero(v.Type().Key()), reflect.Zero(v.Type().Elem()))
		case reflect.Struct:
			spoil(v.Field(0))
		default:
			v.SetInt(v.Int() + 1)
		}
	}
	for field := range reflect.TypeFor[Config]().Fields() {
		if next := base; !slices.Contains(reloaded, field.Name) {
			spoil(reflect.ValueOf(&next).Elem().FieldByName(field.Name))
			if keys := base.differences(next); len(keys) != 1 {
				t.Errorf("a change of %s names the keys %q, want one", field.Name, keys)
			}
		}
	}
}

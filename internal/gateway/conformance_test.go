package gateway_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/testenv"
)

type conformanceCase struct {
	ID           string
	Event, Batch json.RawMessage
}

func conformanceFile(t *testing.T, name string) []byte {
	text, err := os.ReadFile(testenv.Shared(t, "cloudevents/"+name))
	must(t, err)
	return text
}

func conformanceCases(t *testing.T, name string) []conformanceCase {
	var file struct{ Tests []conformanceCase }
	if must(t, json.Unmarshal(conformanceFile(t, name), &file)); len(file.Tests) == 0 {
		t.Fatalf("%s has no cases", name)
	}
	return file.Tests
}

// inHeaders is an event in binary mode. It is not ok if that cannot show what the JSON does.
func inHeaders(t *testing.T, event json.RawMessage) (body string, headers []string, ok bool) {
	var m members
	must(t, json.Unmarshal(event, &m))
	for name, raw := range m {
		switch {
		case name == "data_base64", name != strings.ToLower(name), name == "id" && raw[0] != '"', name == "datacontenttype" && string(raw) == `""`:
			return "", nil, false
		case string(raw) == "null":
		case name == "data":
			body = m.text(name)
		case name == "datacontenttype":
			headers = append(headers, "Content-Type: "+m.text(name))
		default:
			headers = append(headers, "ce-"+name+": "+url.PathEscape(m.text(name)))
		}
	}
	return body, headers, true
}

// expectEvent compares times as instants.
func (s *stream) expectEvent(name string, event json.RawMessage) {
	s.t.Helper()
	var want members
	must(s.t, json.Unmarshal(event, &want))
	got := s.next()
	for member, raw := range want {
		text := want.text(member)
		if at, err := time.Parse(time.RFC3339, text); member == "time" && err == nil {
			text = at.UTC().Format(time.RFC3339Nano)
		}
		if string(raw) != "null" && got.text(member) != text {
			s.t.Errorf("%s: %s is %s, want %s", name, member, got[member], raw)
		}
	}
}

func TestTheConformanceEventsArriveUnchangedOrAreRefused(t *testing.T) {
	a, b := pair(t, broker.Config{})
	events, plain := b.subscribe("x"), b.listen("x")
	const publish = "POST /v1/events/x"
	for _, c := range conformanceCases(t, "invalid-events.json") {
		a.do(publish, string(c.Event), structured).is(http.StatusBadRequest)
		a.do(publish, batchOf(eventJSON(1), string(c.Event)), batched).is(http.StatusBadRequest, "event 2")
		if body, headers, ok := inHeaders(t, c.Event); ok {
			a.do(publish, body, headers...).is(http.StatusBadRequest)
		}
	}
	for _, c := range conformanceCases(t, "invalid-batches.json") {
		a.do(publish, string(c.Batch), batched).is(http.StatusBadRequest)
	}
	arrives := func(name string, event json.RawMessage) {
		if events.expectEvent(name, event); !bytes.Equal(plain().Data, event) {
			t.Errorf("%s did not reach NATS byte for byte", name)
		}
	}
	for _, c := range conformanceCases(t, "valid-events.json") {
		a.do(publish, string(c.Event), structured).is(http.StatusAccepted)
		arrives(c.ID, c.Event)
		body, headers, _ := inHeaders(t, c.Event)
		a.do(publish, body, headers...).is(http.StatusAccepted)
		events.expectEvent(c.ID+" in binary mode", c.Event)
		plain()
	}
	for _, c := range conformanceCases(t, "valid-batches.json") {
		var batch []json.RawMessage
		must(t, json.Unmarshal(c.Batch, &batch))
		a.do(publish, string(c.Batch), batched).is(http.StatusAccepted, fmt.Sprintf(`"events":%d`, len(batch)))
		for _, event := range batch {
			arrives(c.ID, event)
		}
	}
}

func TestTheConformanceScriptsArriveUnchanged(t *testing.T) {
	a, b := pair(t, broker.Config{})
	events, plain := b.subscribe("x"), b.listen("x")
	decoder := yaml.NewDecoder(strings.NewReader(string(conformanceFile(t, "v1.yaml")) + "\n---\n" + string(conformanceFile(t, "v1_minimum.yaml"))))
	for sent := 0; ; sent++ {
		var script struct {
			Attributes map[string]any `yaml:"ContextAttributes"`
			Data       string         `yaml:"Data"`
		}
		err := decoder.Decode(&script)
		if errors.Is(err, io.EOF) && sent == 8 {
			return
		}
		must(t, err)
		extensions, _ := script.Attributes["Extensions"].(map[string]any)
		for name, value := range extensions {
			script.Attributes[name] = value
		}
		delete(script.Attributes, "Extensions")
		script.Attributes["specversion"] = "1.0"
		event, err := json.Marshal(script.Attributes)
		must(t, err)
		_, headers, _ := inHeaders(t, event)
		a.do("POST /v1/events/x", script.Data, headers...).is(http.StatusAccepted)
		if events.expectEvent(string(event), event); string(plain().Data) != script.Data {
			t.Errorf("the data %q was changed", script.Data)
		}
	}
}

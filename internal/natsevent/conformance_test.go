package natsevent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/testenv"
)

type conformanceCase struct {
	ID           string
	Event, Batch json.RawMessage
}

func readShared(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile(testenv.Shared(t, "cloudevents/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func conformanceCases(t *testing.T, name string) []conformanceCase {
	t.Helper()
	var file struct{ Tests []conformanceCase }
	if err := json.Unmarshal(readShared(t, name), &file); err != nil || len(file.Tests) == 0 {
		t.Fatalf("%s has no cases: %v", name, err)
	}
	return file.Tests
}

func TestValidEventsKeepEveryMember(t *testing.T) {
	for _, c := range conformanceCases(t, "valid-events.json") {
		r := Decode(delivered("", string(c.Event)), testNow)
		var got, want map[string]any
		if err := errors.Join(r.Malformed, json.Unmarshal(AppendJSON(nil, r.Subject, r.Event), &got), json.Unmarshal(c.Event, &want)); err != nil {
			t.Fatalf("%s: %v", c.ID, err)
		}
		for name, value := range want {
			if text, ok := value.(string); ok && name == "time" {
				instant, _ := time.Parse(time.RFC3339, text)
				value = instant.UTC().Format(time.RFC3339)
			}
			if value != nil && !reflect.DeepEqual(got[name], value) {
				t.Errorf("%s: %s is %v, want %v", c.ID, name, got[name], value)
			}
		}
	}
}

func TestInvalidEventsAndBatchesAreFlaggedAndKeptWhole(t *testing.T) {
	for _, name := range []string{"invalid-events.json", "valid-batches.json", "invalid-batches.json"} {
		for _, c := range conformanceCases(t, name) {
			contentType, body := "application/cloudevents+json", c.Event
			if body == nil {
				contentType, body = "application/cloudevents-batch+json", c.Batch
			}
			r := Decode(delivered("Content-Type: "+contentType, string(body)), testNow)
			if r.Malformed == nil || r.Event.Validate() != nil || !bytes.Equal(r.Event.Data(), body) {
				t.Errorf("%s: got %v (malformed: %v), want a flagged event that holds the body", c.ID, r.Event, r.Malformed)
			}
		}
	}
}

func TestMinimumEventsSurviveBothModes(t *testing.T) {
	decoder := yaml.NewDecoder(bytes.NewReader(readShared(t, "v1_minimum.yaml")))
	for n := 0; ; n++ {
		var doc struct {
			Attributes map[string]any `yaml:"ContextAttributes"`
			Data       string         `yaml:"Data"`
		}
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) && n == 6 {
			return
		} else if err != nil {
			t.Fatalf("after %d events: %v", n, err)
		}
		doc.Attributes["specversion"] = "1.0"
		msg := &nats.Msg{Subject: "a", Header: nats.Header{}, Data: []byte(doc.Data)}
		for name, value := range doc.Attributes {
			msg.Header.Set("ce-"+name, fmt.Sprint(value))
		}
		first := Decode(msg, testNow)
		encoded, err := Encode(t.Context(), "a", first.Event, nil)
		if err = errors.Join(first.Malformed, err); err != nil {
			t.Fatal(err)
		}
		for _, msg := range []*nats.Msg{encoded, {Data: AppendJSON(nil, "a", first.Event)}} {
			e := Decode(msg, testNow).Event
			if e.ID() != doc.Attributes["id"] || e.Source() != doc.Attributes["source"] || e.DataContentType() != doc.Attributes["datacontenttype"] ||
				e.DataBase64 || !bytes.Equal(bytes.TrimSpace(e.Data()), bytes.TrimSpace([]byte(doc.Data))) {
				t.Errorf("got %v, want %v", e, doc)
			}
		}
	}
}

package broker

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// JetStream forgets an id after two minutes.
func TestARetryIsRecognisedHoweverLongTheNodeWasOff(t *testing.T) {
	config := Config{Name: "a", Store: t.TempDir()}
	send := func(s *site, id string) api.Stored {
		return s.store(message("x", nil, "ce-specversion", "1.0", "ce-type", "reading", "ce-source", "meter", "ce-id", id, "ce-delivery", "exactly-once"))
	}
	var ids []string
	for _, ahead := range []time.Duration{0, 3 * time.Minute, 400 * 24 * time.Hour, -time.Hour} {
		s := startSite(t, config, func() time.Time { return time.Now().Add(ahead) })
		for _, id := range ids {
			if got, want := send(s, id), (api.Stored{OK: true, Duplicate: true}); got != want {
				t.Errorf("with the clock %v ahead, the retry of %s got %+v, want %+v", ahead, id, got, want)
			}
		}
		ids = append(ids, ahead.String())
		if got, want := send(s, ahead.String()), (api.Stored{OK: true}); got != want {
			t.Errorf("with the clock %v ahead, a new event got %+v, want %+v", ahead, got, want)
		}
		s.kill()
	}
}

func TestNobodyElseCanHaveAnEventTakenForARetry(t *testing.T) {
	admin := guarded(t, Config{Store: t.TempDir(), Users: []User{user("other", everything, nil)}})
	event := []string{"ce-specversion", "1.0", "ce-type", "command", "ce-source", "panel", "ce-id", "1", "ce-delivery", "exactly-once"}
	signed := message("valve", nil, append(event, "ce-dssematerial", "AAAA")...)
	for i, stored := range []api.Stored{admin.as("other").store(signed), admin.store(message("valve", nil, event...)), admin.store(signed), admin.store(signed)} {
		if want := (api.Stored{OK: true, Duplicate: i == 3}); stored != want {
			t.Errorf("event %d: got %+v, want %+v", i, stored, want)
		}
	}
}

package broker

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

// JetStream forgets an id after two minutes.
func TestARetryIsRecognisedHoweverLongTheNodeWasOff(t *testing.T) {
	config := Config{Name: "a", Store: t.TempDir()}
	send := func(s *site, id string) (stored api.Stored) {
		t.Helper()
		answer, err := s.nc.RequestMsg(message("x", nil,
			"ce-specversion", "1.0", "ce-type", "reading", "ce-source", "meter", "ce-id", id, "ce-delivery", "exactly-once"), patience)
		must(t, err)
		must(t, json.Unmarshal(answer.Data, &stored))
		return stored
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

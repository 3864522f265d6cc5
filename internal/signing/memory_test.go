package signing

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestFullMemoryRefusesUntilSomethingExpires(t *testing.T) {
	m := NewMemory(1)
	soon, later := start.Add(time.Second), start.Add(time.Hour)
	for i, c := range []struct {
		key          ReplayKey
		expires, now time.Time
		want         Cause
	}{
		{ReplayKey{1}, soon, start, ""}, {ReplayKey{2}, later, start, Full}, {ReplayKey{1}, soon, start, Replayed},
		{ReplayKey{2}, later, soon, ""}, {ReplayKey{1}, soon, start, Expired},
	} {
		if err := m.Admit(c.key, c.expires, c.now); causeOf(err) != c.want {
			t.Errorf("step %d: got %v, want %q", i, err, c.want)
		}
	}
}

func TestNothingIsAdmittedTwiceWhateverTheClockDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		capacity, now := 8, start
		m, admitted := NewMemory(capacity), map[byte]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"admit": func(t *rapid.T) {
				n := rapid.ByteRange(0, 20).Draw(t, "key")
				if m.Admit(ReplayKey{n}, start.Add(time.Duration(n)*time.Second), now) == nil {
					if admitted[n] {
						t.Fatalf("%d came twice", n)
					}
					admitted[n] = true
				}
			},
			"clock": func(t *rapid.T) { now = now.Add(time.Duration(rapid.IntRange(-5, 5).Draw(t, "seconds")) * time.Second) },
			"restart": func(t *rapid.T) {
				saved := m.Snapshot()
				capacity = rapid.IntRange(1, 8).Draw(t, "capacity")
				m = NewMemory(capacity)
				m.Restore(saved)
			},
			"": func(t *rapid.T) {
				if m.Len() > capacity {
					t.Fatalf("it holds %d of %d", m.Len(), capacity)
				}
			},
		})
	})
}

func TestSigningAgainIsNoReplay(t *testing.T) {
	msg := signed(t, nil)
	first, err := verify(msg, start)
	check(t, err)
	check(t, operator.Sign(msg, start.Add(time.Microsecond), time.Hour))
	if second, err := verify(msg, start); err != nil || second.Key == first.Key {
		t.Errorf("got %+v, %v after %+v", second, err, first)
	}
}

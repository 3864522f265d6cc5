package signing

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func verified(number, signer byte, after time.Duration) Verified {
	return Verified{Key: ReplayKey{number, signer}, Signer: PublicKey{signer}, SignedAt: start.Add(after)}
}

func TestEachSubscriberThatWasThereGetsASignatureOnce(t *testing.T) {
	m, v := NewMemory(8, start), verified(1, 1, time.Second)
	for i, c := range []struct {
		signed Verified
		to     Subscriber
		want   Cause
	}{
		{v, Subscriber{ID: 1}, ""}, {v, Subscriber{ID: 2}, ""}, {v, Subscriber{ID: 1}, Replayed},
		{v, Subscriber{ID: 3, Began: 1}, Replayed}, {verified(2, 1, 0), Subscriber{ID: 1}, Replayed},
	} {
		if err := m.Admit(c.signed, c.to, time.Duration(i)); causeOf(err) != c.want {
			t.Errorf("step %d: got %v, want %q", i, err, c.want)
		}
	}
}

func TestAFloodOfOneSignerDoesNotShutOutAnother(t *testing.T) {
	m := NewMemory(4, start)
	for i := range byte(100) {
		if err := m.Admit(verified(i, 1, time.Hour+time.Duration(i)), Subscriber{}, 0); err != nil {
			t.Fatalf("signature %d: %v", i, err)
		}
	}
	if err := m.Admit(verified(0, 2, time.Second), Subscriber{}, 0); err != nil {
		t.Error(err)
	}
}

func TestNothingIsAdmittedTwiceHoweverLittleIsRemembered(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, admitted := NewMemory(2, start), map[ReplayKey]bool{}
		for range 60 {
			number := rapid.ByteRange(1, 30).Draw(t, "number")
			v := verified(number, rapid.ByteRange(1, 4).Draw(t, "signer"), time.Duration(number))
			if m.Admit(v, Subscriber{}, 0) != nil {
				continue
			}
			if admitted[v.Key] {
				t.Fatalf("%v is admitted twice", v.Key)
			}
			admitted[v.Key] = true
		}
	})
}

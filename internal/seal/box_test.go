package seal

import (
	"bytes"
	"errors"
	"testing"
)

func boxOf(t testing.TB, own, other KeyPair) *Box {
	box, err := own.Box(other.Public())
	if err != nil {
		t.Fatal(err)
	}
	return box
}

func TestABoxOpensOnlyWhatItsPeerSealedAndOnlyOnce(t *testing.T) {
	a, b, c := NewKeyPair(), NewKeyPair(), NewKeyPair()
	sealed, atB := boxOf(t, a, b).Seal(5, aad, secret), boxOf(t, b, a)
	for name, box := range map[string]*Box{"its sender": boxOf(t, a, b), "a third node": boxOf(t, c, a), "as a third's": boxOf(t, b, c)} {
		if _, err := box.Open(aad, sealed); !errors.Is(err, ErrAltered) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := atB.Open([]byte("other"), sealed); !errors.Is(err, ErrAltered) {
		t.Errorf("with another address: got %v", err)
	}
	if got, err := atB.Open(aad, sealed); err != nil || !bytes.Equal(got, secret) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := atB.Open(aad, sealed); !errors.Is(err, ErrRepeated) {
		t.Errorf("again: got %v", err)
	}
	if _, err := a.Box(PublicKey{}); err == nil {
		t.Error("a key of low order is accepted")
	}
}

func FuzzABoxOpensNothingElse(f *testing.F) {
	a, b := newNode(f, "a").keys, newNode(f, "b").keys
	f.Add(boxOf(f, a, b).Seal(1, aad, secret))
	f.Fuzz(func(t *testing.T, sealed []byte) {
		if got, err := boxOf(t, b, a).Open(aad, sealed); err == nil && !bytes.Equal(got, secret) {
			t.Errorf("got %q", got)
		}
	})
}

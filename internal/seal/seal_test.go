package seal

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

var (
	aad       = []byte("envelope")
	secret    = []byte("the level of tank 1 is low")
	errForged = errors.New("forged")
)

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func signingKey(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func signAs(name string) SignFunc {
	return func(message []byte) []byte { return ed25519.Sign(signingKey(name), message) }
}

type node struct {
	Receiver
	*Opener
	verified int
}

// newNode derives its key from its name, so that every fuzzing process has the same.
func newNode(t rapid.TB, name string) *node {
	t.Helper()
	exchange, err := ecdh.X25519().NewPrivateKey(signingKey("seal " + name).Seed())
	check(t, err)
	keys := keyPairOf(exchange)
	n := &node{Receiver: Receiver{name, keys.Public()}}
	n.Opener = NewOpener(name, keys, func(sender, _ string, message, proof []byte) error {
		if n.verified++; !ed25519.Verify(signingKey(sender).Public().(ed25519.PublicKey), message, proof) {
			return errForged
		}
		return nil
	}, 4)
	return n
}

func sealFor(t rapid.TB, s *Sender, group string, to ...Receiver) (*Flow, []byte) {
	t.Helper()
	f, err := s.Flow(group, to)
	check(t, err)
	sealed, err := f.Seal(nil, aad, secret)
	check(t, err)
	return f, sealed
}

func TestMessagesOpenInAnyOrderAtEveryReceiver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b, c := newNode(t, "b"), newNode(t, "c")
		f, err := NewSender("a", signAs("a"), 4).Flow("plant", []Receiver{c.Receiver, b.Receiver})
		check(t, err)
		messages := rapid.SliceOfN(rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 0, 3), 1, 10).Draw(t, "messages")
		var sealed [][]byte
		for _, parts := range messages {
			out, err := f.Seal([]byte("in"), aad, parts...)
			check(t, err)
			sealed = append(sealed, bytes.TrimPrefix(out, []byte("in")))
		}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(sealed)-1), 1, 20).Draw(t, "arrivals") {
			n := rapid.SampledFrom([]*node{b, c}).Draw(t, "receiver")
			if rapid.IntRange(0, 9).Draw(t, "restart") == 9 {
				n.Reset()
			}
			got, err := n.Open([]byte("out"), f.Grant(n.Name), aad, sealed[i])
			if err != nil || string(got.Plaintext) != "out"+string(slices.Concat(messages[i]...)) || got.Sender != "a" || got.Group != "plant" || got.Counter != uint64(i) {
				t.Fatalf("message %d: got %+v, %v", i, got, err)
			}
		}
	})
}

func TestNoByteCanChange(t *testing.T) {
	b := newNode(t, "b")
	f, sealed := sealFor(t, NewSender("a", signAs("a"), 4), "plant", b.Receiver)
	grant, bound := slices.Clone(f.Grant("b")), slices.Clone(aad)
	if bytes.Contains(sealed, secret[:8]) {
		t.Error("the plaintext shows")
	}
	for name, part := range map[string][]byte{"grant": grant, "aad": bound, "message": sealed} {
		for i := range part {
			part[i] ^= 1
			if _, err := b.Open(nil, grant, bound, sealed); err == nil {
				t.Errorf("byte %d of the %s can change", i, name)
			}
			part[i] ^= 1
		}
	}
	_, err := b.Open(nil, grant, bound, sealed)
	check(t, err)
}

func TestEachRefusalHasItsError(t *testing.T) {
	a, b, c := NewSender("a", signAs("a"), 4), newNode(t, "b"), newNode(t, "c")
	f, sealed := sealFor(t, a, "plant", b.Receiver)
	other, _ := sealFor(t, a, "ops", b.Receiver)
	forged, _ := sealFor(t, NewSender("a", signAs("x"), 4), "plant", b.Receiver)
	stale, _ := sealFor(t, a, "plant", Receiver{"b", c.Key})
	foreign, _ := sealFor(t, a, "plant", c.Receiver)
	adopted := slices.Clone(f.Grant("b")[:len(f.Grant("b"))-ed25519.SignatureSize])
	adopted[2] = 'x'
	for name, c := range map[string]struct {
		grant []byte
		want  error
	}{
		"none": {f.Grant("c"), ErrMalformed}, "another flow's": {other.Grant("b"), ErrAltered}, "forged": {forged.Grant("b"), errForged},
		"for an old key": {stale.Grant("b"), ErrReceiver}, "another node's": {foreign.Grant("c"), ErrReceiver},
		"signed by a relay as its own": {append(adopted, signAs("x")(adopted)...), ErrReceiver},
	} {
		if _, err := b.Open(nil, c.grant, aad, sealed); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
	for name, to := range map[string][]Receiver{"none": nil, "no key": {{Name: "b"}}, "no name": {{Key: b.Key}}, "two keys": {b.Receiver, {"b", c.Key}}} {
		if _, err := a.Flow("plant", to); err == nil {
			t.Errorf("%s: got a flow", name)
		}
	}
}

func TestFlowIsKeptUntilItsKeyIsSpent(t *testing.T) {
	a, b, c := NewSender("a", signAs("a"), 4), newNode(t, "b"), newNode(t, "c")
	for _, nearlySpend := range []func(*Flow){func(f *Flow) { f.counter = MaxFlowMessages - 1 }, func(f *Flow) { f.bytes = MaxFlowBytes - 1 }} {
		first, _ := sealFor(t, a, "plant", b.Receiver, c.Receiver)
		nearlySpend(first)
		same, last := sealFor(t, a, "plant", c.Receiver, b.Receiver, c.Receiver)
		before, err := b.Open(nil, first.Grant("b"), aad, last)
		if same != first || err != nil || len(last) > len(secret)+MaxOverhead {
			t.Fatalf("the flow changed early, or its last message of %d bytes is bad: %v", len(last), err)
		}
		if _, err := first.Seal(nil, aad, secret); !errors.Is(err, ErrSpent) {
			t.Errorf("got %v", err)
		}
		next, sealed := sealFor(t, a, "plant", b.Receiver, c.Receiver)
		if after, err := b.Open(nil, next.Grant("b"), aad, sealed); err != nil || after.Flow == before.Flow || after.Counter != 0 {
			t.Errorf("got %+v, %v; want a new flow", after, err)
		}
	}
}

func TestCachesAreBoundedAndKeepWhatIsUsed(t *testing.T) {
	a, b := NewSender("a", signAs("a"), 4), newNode(t, "b")
	const others = 20
	for i := range others {
		for _, group := range []string{"busy", fmt.Sprint("g", i)} {
			f, sealed := sealFor(t, a, group, b.Receiver)
			_, err := b.Open(nil, f.Grant("b"), aad, sealed)
			check(t, err)
		}
	}
	if flows, grants := len(a.flows.young)+len(a.flows.old), len(b.grants.young)+len(b.grants.old); flows > 4 || grants > 4 || b.verified != others+1 {
		t.Errorf("%d flows and %d grants are kept, after %d verifications", flows, grants, b.verified)
	}
	f, sealed := sealFor(t, a, "busy", b.Receiver)
	b.verify = func(string, string, []byte, []byte) error { return errForged }
	b.Reset()
	if _, err := b.Open(nil, f.Grant("b"), aad, sealed); !errors.Is(err, ErrSender) {
		t.Errorf("after a reset: got %v", err)
	}
}

// roundTrip seals and opens 1 KiB as a node would, finding the flow each time.
func roundTrip(t testing.TB) func() {
	a, b := NewSender("a", signAs("a"), 4), newNode(t, "b")
	to, body := []Receiver{b.Receiver}, make([]byte, 1024)
	sealed, opened := make([]byte, 0, 2048), make([]byte, 0, 2048)
	return func() {
		f, err := a.Flow("plant", to)
		if err == nil {
			sealed, err = f.Seal(sealed[:0], aad, body[:200], body[200:])
		}
		if err == nil {
			_, err = b.Open(opened, f.Grant("b"), aad, sealed)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestSteadyFlowAllocatesNothing(t *testing.T) {
	if n := testing.AllocsPerRun(100, roundTrip(t)); n != 0 {
		t.Errorf("got %v allocations", n)
	}
}

func BenchmarkSealAndOpen1KiB(b *testing.B) {
	run := roundTrip(b)
	b.SetBytes(1024)
	b.ReportAllocs()
	for b.Loop() {
		run()
	}
}

func FuzzOnlyWhatWasSealedOpens(f *testing.F) {
	a, b := NewSender("a", signAs("a"), 4), newNode(f, "b")
	flow, sealed := sealFor(f, a, "plant", b.Receiver)
	f.Add(flow.Grant("b"), sealed)
	f.Add([]byte{1, 255}, sealed)
	f.Fuzz(func(t *testing.T, grant, sealed []byte) {
		judge := func(got Opened, err error) {
			known := slices.ContainsFunc([]error{ErrMalformed, ErrReceiver, ErrSender, ErrAltered}, func(e error) bool { return errors.Is(err, e) })
			if !known && (err != nil || !bytes.Equal(got.Plaintext, secret) || got.Sender != "a" || got.Group != "plant") {
				t.Errorf("got %+v, %v", got, err)
			}
		}
		judge(b.Open(nil, grant, aad, sealed))
	})
}

package signing

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/qos"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

var (
	start    = time.Date(2030, 1, 2, 3, 4, 5, 250e6, time.UTC)
	operator = &PrivateKey{ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, 32))}
	stranger = &PrivateKey{ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, 32))}
	trusted  = []PublicKey{operator.Public()}
)

const valve = "plant.t1.valve"

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func causeOf(err error) Cause {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Cause
	}
	return ""
}

func command(t rapid.TB, extensions map[string]string) *nats.Msg {
	t.Helper()
	e := event.New()
	e.SetID("1")
	e.SetSource("/room")
	e.SetType("close")
	e.DataEncoded = []byte(`{"open":false}`)
	for name, value := range extensions {
		e.SetExtension(name, value)
	}
	msg, err := natsevent.Encode(context.Background(), valve, e, nil)
	check(t, err)
	return msg
}

func signed(t rapid.TB, extensions map[string]string) *nats.Msg {
	t.Helper()
	msg := command(t, extensions)
	check(t, operator.Sign(msg, start, time.Hour))
	return msg
}

func verify(msg *nats.Msg, now time.Time) (Verified, error) {
	return Verify(msg.Subject, HeaderBlock(msg.Header), msg.Data, trusted, now)
}

// The figures are the extension's test vector 5, and the ext digest of vector 7.
// The core digests of its vectors with JSON data do not follow from the data
// that it shows, in any spacing that was tried.
func TestDigestsAndEncodingMatchTheExtension(t *testing.T) {
	text := base64.StdEncoding.EncodeToString
	a := attributes{"specversion": "1.0", "id": "1", "source": "example/uri", "type": "example.type", "datacontenttype": "application/json", "exta": "value1", "extb": "value2"}
	if got := text(a.extDigest(a.extensions())); got != "HB1pe431FoQZRsJbyLNMq0QaAvqPtmhdi8dHGShbJAU=" {
		t.Errorf("ext: got %s", got)
	}
	a["time"] = "2020-06-18T17:24:53Z"
	zulu, _ := a.coreDigest(nil)
	a["time"] = "2020-06-18T19:24:53.5+02:00"
	if zoned, err := a.coreDigest(nil); err != nil || !bytes.Equal(zoned, zulu) {
		t.Errorf("the zone or the fraction changes the digest: %v", err)
	}

	a = attributes{"specversion": "1.0", "id": "1", "source": "example/uri", "type": "example.type.binary", "datacontenttype": "application/octet-stream"}
	digest, err := a.coreDigest([]byte("\xf0\x9f\xa4\xa1"))
	check(t, err)
	e, err := parseEnvelope("eyJwYXlsb2FkVHlwZSI6Imh0dHBzOi8vY2xvdWRldmVudHMuaW8vdmVyaWZpYWJpbGl0eS9kc3NlL3YwLjEiLCJwYXlsb2FkIjoiZXlKamIzSmxJam9pY1VOVFpXbGFhMU1yYUVnNVYybERiR1p4Tm5Cc1puRlpUbFo1TW10MmVGZFNabTlDY2t4RmVtOUVhejBpZlE9PSIsInNpZ25hdHVyZXMiOlt7ImtleWlkIjoidGVzdGtleSIsInNpZyI6IkYyaXAweG1nSlgzdWdIWkM2dE1ycjdBMkVxYWkwOHJhR3JUd2R5aC9PR0RJSXJGN0J5TTJ5SVRMS3FOckYzZHpaR1IybzBDczlmRUJGZEx4Uk9VeUVRPT0ifV19")
	check(t, err)
	if want := `{"core":"` + text(digest) + `"}`; string(e.Payload) != want {
		t.Errorf("the vector has %s, and we have %s", e.Payload, want)
	}
	secret, _ := new(big.Int).SetString("97358161215184420915383655311931858321456579547487070936769975997791359926199", 10)
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), secret.Bytes())
	check(t, err)
	hash, sig := sha256.Sum256(e.signedBytes()), e.Signatures[0].Sig
	if !ecdsa.Verify(&key.PublicKey, hash[:], new(big.Int).SetBytes(sig[:32]), new(big.Int).SetBytes(sig[32:])) {
		t.Error("the vector's signature is not over our pre-authentication encoding")
	}
}

func TestWhateverEncodeMakesVerifies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		msg := command(t, rapid.MapOfN(rapid.StringMatching(`x[a-z0-9]{0,12}`), rapid.String(), 0, 8).Draw(t, "extensions"))
		msg.Data = rapid.SliceOf(rapid.Byte()).Draw(t, "data")
		check(t, operator.Sign(msg, start, time.Hour))
		v, err := verify(msg, start)
		if err != nil || v.Signer != operator.Public() || !v.SignedAt.Equal(start) {
			t.Fatalf("got %+v, %v", v, err)
		}
	})
}

func TestEveryChangeToTheHeadersIsCaught(t *testing.T) {
	msg := signed(t, map[string]string{"priority": "9", "note": "a b", "blank": ""})
	block := string(HeaderBlock(msg.Header))
	replace := func(old, with string) string { return strings.Replace(block, old, with, 1) }
	add := func(line string) string { return replace("\r\n\r\n", "\r\n"+line+"\r\n\r\n") }
	for name, header := range map[string]string{
		"changed QoS": replace("priority: 9", "priority: 0"), "removed QoS": replace("ce-priority: 9\r\n", ""),
		"added QoS": add("ce-supersede: true"), "added empty": add("ce-validity:"), "removed empty": replace("ce-blank: \r\n", ""),
		"empty core": add("ce-subject:"), "added core": add("ce-subject: t2"), "changed id": replace("ce-id: 1", "ce-id: 2"),
		"fraction": replace("05.25Z", "05.75Z"), "repeated": add("ce-priority: 9"), "other case": add("CE-Priority: 0"),
		"Kelvin sign": add("ce-\u212a: 1"), "quoted": replace("ce-id: 1", `ce-id: "1"`), "needless escape": replace("ce-id: 1", "ce-id: %31"),
		"missing escape": replace("a%20b", "a b"), "stray percent": replace("a%20b", "a%2"), "content type": add("content-type: text/plain"),
		"structured": add("Content-Type: application/cloudevents+json"), "after the end": block + "ce-supersede: true\r\n\r\n",
		"early end": replace("ce-priority", "\r\nce-priority"), "bare line feed": add("x: y\nce-supersede: true"),
		"shown subject": add("Weir-Subject: plant.t2.valve"), "status": replace("NATS/1.0", "NATS/1.0 503"),
		"no version": replace("ce-specversion: 1.0\r\n", ""), "broken envelope": replace("dssematerial: e", "dssematerial: f"),
	} {
		if _, err := Verify(valve, []byte(header), msg.Data, trusted, start); causeOf(err) != Altered {
			t.Errorf("%s: got %v", name, err)
		}
	}
	want, err := verify(msg, start)
	check(t, err)
	for _, line := range []string{"traceparent: 00-1", "ce-traceparent: 00-1", "ce-tracestate: a=b", "Weir-Subject: " + valve, "Weir-Node: a"} {
		if got, err := Verify(valve, []byte(add(line)), msg.Data, trusted, start); err != nil || got != want {
			t.Errorf("with %q: got %+v, %v", line, got, err)
		}
	}
}

func TestEachFailureHasItsCause(t *testing.T) {
	for _, c := range []struct {
		cause  Cause
		reason string
		change func(*nats.Msg)
	}{
		{Unsigned, "not signed", func(m *nats.Msg) { m.Header.Del("ce-" + Attribute) }},
		{Signer, stranger.Public().String()[:17], func(m *nats.Msg) { check(t, stranger.Sign(m, start, time.Hour)) }},
		{Altered, "its data", func(m *nats.Msg) { m.Data = []byte(`{"open":true}`) }},
		{Moved, `"plant.t1.valve" and moved to "plant.t2.valve"`, func(m *nats.Msg) { m.Subject = "plant.t2.valve" }},
		{Expired, "expired at", func(m *nats.Msg) { check(t, operator.Sign(m, start.Add(-time.Hour), time.Hour)) }},
		{Future, "1m0s", func(m *nats.Msg) { check(t, operator.Sign(m, start.Add(ClockTolerance+time.Second), time.Hour)) }},
		{Altered, "not that of the key", func(m *nats.Msg) {
			e, err := parseEnvelope(m.Header.Get("ce-" + Attribute))
			check(t, err)
			e.Signatures[0].Sig = ed25519.Sign(stranger.key, e.signedBytes())
			value, err := e.encode()
			check(t, err)
			m.Header.Set("ce-"+Attribute, value)
		}},
		{Unsigned, "no subject", func(m *nats.Msg) {
			value, err := operator.enclose(material{})
			check(t, err)
			m.Header.Set("ce-"+Attribute, value)
		}},
	} {
		msg := signed(t, nil)
		c.change(msg)
		if _, err := verify(msg, start); causeOf(err) != c.cause || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("got %v, want %s and %q", err, c.cause, c.reason)
		}
	}
}

func TestSignatureEndsWithTheEvent(t *testing.T) {
	in := func(d time.Duration) string { return start.Add(d).Format(time.RFC3339Nano) }
	for want, extensions := range map[time.Duration]map[string]string{
		time.Hour: nil, 2 * time.Hour: {"validity": "2h"}, 3 * time.Hour: {"expirytime": in(3 * time.Hour)},
		time.Second: {"validity": "1s", "expirytime": in(time.Minute)}, time.Minute: {"validity": "1h", "expirytime": in(time.Minute)},
	} {
		if v, err := verify(signed(t, extensions), start); err != nil || v.Expires.Sub(start) != want {
			t.Errorf("%v: got %v, %v; want %v", extensions, v.Expires, err, want)
		}
	}
}

func TestSignRefusesWhatWouldNotVerify(t *testing.T) {
	large := command(t, nil)
	large.Data = make([]byte, 1<<20+64<<10-200)
	for name, msg := range map[string]*nats.Msg{
		"bare": {Subject: valve}, "large": large, "expired": command(t, map[string]string{"expirytime": "2020-01-01T00:00:00Z"}),
		"long name": command(t, map[string]string{strings.Repeat("x", maxEnvelopeBytes): "1"}),
	} {
		before := HeaderBlock(msg.Header)
		if err := operator.Sign(msg, start, time.Hour); err == nil || !bytes.Equal(HeaderBlock(msg.Header), before) {
			t.Errorf("%s: got %v, or the message changed", name, err)
		}
	}
}

func TestKeyFiles(t *testing.T) {
	dir := t.TempDir()
	public, err := CreateKey(dir, "ops")
	check(t, err)
	if _, err := CreateKey(dir, "ops"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second key of that name: got %v", err)
	}
	path, edited := filepath.Join(dir, "ops"), filepath.Join(dir, "edited")
	check(t, os.WriteFile(edited, []byte("\xef\xbb\xbf"+public.String()+"\r\n"), 0o644))
	for _, given := range []string{public.String(), path + ".pub", path + ".key", edited} {
		if got, err := LoadPublicKey(given); got != public {
			t.Errorf("%s: got %v, %v", given, got, err)
		}
	}
	for _, given := range []string{public.String()[:40], PublicKey{}.String(), dir, path} {
		if _, err := LoadPublicKey(given); err == nil {
			t.Errorf("%s passes for a key", given)
		}
	}
	if key, err := LoadPrivateKey(path + ".key"); err != nil || key.Public() != public {
		t.Errorf("got %v, %v", key, err)
	}
	if _, err := LoadPrivateKey(path + ".pub"); err == nil || !strings.Contains(err.Error(), "it is a publisher's public key") {
		t.Errorf("got %v", err)
	}
	check(t, os.Chmod(path+".key", 0o644))
	if _, err := LoadPrivateKey(path + ".key"); runtime.GOOS != "windows" && (err == nil || !strings.Contains(err.Error(), "chmod 600")) {
		t.Errorf("got %v, want the chmod", err)
	}
}

// view is what the node and a subscriber make of a message, but for what is not signed.
type view struct {
	offer                    qos.Offer
	source, id, time, data   string
	subject, subscriberEvent string
}

func viewOf(t *testing.T, subject string, header, body []byte) (v view) {
	found, err := attrs.Read(header, body, &v.offer)
	check(t, err)
	v.source, v.id, v.time, v.data = string(found.Source), string(found.ID), string(found.Time), string(found.Data)
	h, err := nats.DecodeHeadersMsg(header)
	check(t, err)
	r := natsevent.Decode(&nats.Msg{Subject: subject, Header: h, Data: body}, start)
	check(t, r.Malformed)
	for _, name := range []string{"traceparent", "tracestate", Attribute} {
		r.Event.SetExtension(name, nil)
	}
	v.subject, v.subscriberEvent = r.Subject, r.Event.String()
	return v
}

func FuzzWhatVerifiesReadsAsItWasSigned(f *testing.F) {
	msg := signed(f, map[string]string{"priority": "9", "note": "a b"})
	block := HeaderBlock(msg.Header)
	f.Add(valve, block, msg.Data)
	f.Add(valve, bytes.Replace(block, []byte("\r\n"), []byte("\r\nWeir-Subject: "+valve+"\r\nce-tracestate: a\r\nContent-Typo: a/b\r\n"), 1), msg.Data)
	f.Fuzz(func(t *testing.T, subject string, header, body []byte) {
		if _, err := Verify(subject, header, body, trusted, start); err != nil {
			if causeOf(err) == "" || len(err.Error()) > 4096 || strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Errorf("got %q", err)
			}
		} else if got, want := viewOf(t, subject, header, body), viewOf(t, valve, block, msg.Data); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func FuzzEnvelope(f *testing.F) {
	text, err := base64.StdEncoding.DecodeString(signed(f, nil).Header.Get("ce-" + Attribute))
	check(f, err)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		e, err := parseEnvelope(base64.StdEncoding.EncodeToString(text))
		if err != nil {
			return
		}
		if key, err := e.signer(trusted); err == nil && key != trusted[0] || err != nil && causeOf(err) == "" {
			t.Errorf("got %v, %v", key, err)
		}
		if value, err := e.encode(); err == nil {
			if again, err := parseEnvelope(value); err != nil || !reflect.DeepEqual(again, e) {
				t.Errorf("got %+v, %v; want %+v", again, err, e)
			}
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	msg := signed(b, map[string]string{"priority": "9"})
	header := HeaderBlock(msg.Header)
	for b.Loop() {
		_, err := Verify(valve, header, msg.Data, trusted, start)
		check(b, err)
	}
	b.ReportMetric(float64(len(msg.Header.Get("ce-"+Attribute))), "signature-bytes")
}

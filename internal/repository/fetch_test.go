package repository

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

const sampleBytes = 400_000

// inMesh has a type added at a, and fetched by b, before a test in which c is new.
func inMesh(t *testing.T, test func(t *testing.T, s sample, a, b, c *node)) {
	s := newSample(t, "fft@1.0.0", sampleBytes)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		a, b, c := w.start("a", Config{}), w.start("b", Config{}), w.start("c", Config{})
		a.add(s)
		b.fetch(s)
		w.do(func() { a.sentBytes, b.sentBytes, b.delay = 0, 0, time.Second })
		test(t, s, a, b, c)
	})
}

func expectAtMost(t *testing.T, what string, got, most int) {
	t.Helper()
	if got > most {
		t.Errorf("%s: got %d, want %d at most", what, got, most)
	}
}

func TestNearestHolderFillsAThinLinkAndThenIsSilent(t *testing.T) {
	for _, bytesPerSecond := range []int{8000, 300} {
		inMesh(t, func(t *testing.T, s sample, a, b, c *node) {
			a.w.do(func() { a.bytesPerSecond, b.cut = bytesPerSecond, bytesPerSecond < 8000 })
			second := c.fetchLater(s)
			expectAtMost(t, "seconds", int(c.fetch(s).Seconds()), sampleBytes/bytesPerSecond*11/10)
			second()
			c.expectTypes("fft@1.0.0[a] [b c]")
			expectAtMost(t, "bytes from a", a.sent(), sampleBytes*102/100)
			expectAtMost(t, "bytes from b", b.sent(), 100)
			expectAtMost(t, "bytes in a's queue", a.mostQueue, (window+1)*pieceBytes)
			time.Sleep(time.Minute)
			before := a.sent() + b.sent() + c.sent()
			time.Sleep(24 * time.Hour)
			expectAtMost(t, "bytes while idle", a.sent()+b.sent()+c.sent()-before, 0)
		})
	}
}

func TestFetchSurvivesLoss(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, a, b, c *node) {
		for i, n := range []*node{a, b, c} {
			random := rand.New(rand.NewPCG(1, uint64(i)))
			n.w.do(func() {
				n.tamper = func(body []byte) []byte {
					if random.IntN(5) == 0 {
						return nil
					}
					return body
				}
			})
		}
		c.fetch(s)
		expectAtMost(t, "bytes", a.sent()+b.sent(), 2*sampleBytes)
	})
}

func TestFetchResumesAfterACut(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, a, b, c *node) {
		wait := c.fetchLater(s)
		time.Sleep(26 * time.Second)
		c.expectProgress(s, "fetching the module from a (49% of 391 KiB)")
		c.w.do(func() { c.cut = true })
		time.Sleep(time.Minute)
		before := c.sent()
		time.Sleep(time.Hour)
		c.expectProgress(s, "a is out of reach, b is out of reach")
		expectAtMost(t, "bytes during the cut", c.sent()-before, 0)
		c.w.do(func() { c.cut = false })
		wait()
		expectAtMost(t, "bytes", a.sent()+b.sent(), sampleBytes+2*window*pieceBytes)
	})
}

func TestFetchTurnsToAnotherHolder(t *testing.T) {
	flip := func(body []byte) []byte {
		body[len(body)/2] ^= 1
		return body
	}
	for name, c := range map[string]struct {
		tamper func([]byte) []byte
		// fromB is the most that the second holder should have to send.
		fromB int
	}{
		"silent":  {func([]byte) []byte { return nil }, sampleBytes * 6 / 10},
		"damaged": {flip, sampleBytes * 6 / 10},
		"lying": {func(body []byte) []byte {
			p := decode("", body)
			p.data = bytes.Repeat([]byte{7}, len(p.data))
			return p.encode()
		}, sampleBytes * 102 / 100},
	} {
		t.Run(name, func(t *testing.T) {
			inMesh(t, func(t *testing.T, s sample, a, b, fetcher *node) {
				wait := fetcher.fetchLater(s)
				time.Sleep(20 * time.Second)
				a.w.do(func() { a.tamper = c.tamper })
				wait()
				expectAtMost(t, "bytes from b", b.sent(), c.fromB)
			})
		})
	}
}

func TestOnlyHolderThatLiesIsTriedEverMoreSeldom(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, a, b, c *node) {
		a.w.do(func() {
			b.cut, a.bytesPerSecond = true, 1<<20
			a.tamper = func(body []byte) []byte {
				p := decode("", body)
				clear(p.data)
				return p.encode()
			}
		})
		wait := c.fetchLater(s)
		time.Sleep(time.Hour)
		c.expectProgress(s, "a sent a damaged one")
		c.expectTypes("fft@1.0.0[a] [b]")
		expectAtMost(t, "bytes in an hour", a.sent(), 10*sampleBytes)
		c.add(s)
		wait()
	})
}

func TestModuleThatCannotRunHereIsNotKept(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, _, _, c *node) {
		c.picky = true
		if err := c.Fetch(t.Context(), s.digest); !errors.Is(err, errUnrunnable) {
			t.Errorf("got %v", err)
		}
		c.expectTypes("fft@1.0.0[a] [b]")
		expectAtMost(t, "bytes kept", int(c.Usage().Bytes), 0)
	})
}

func TestFetchForNobodyEnds(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, a, _, c *node) {
		a.w.do(func() { a.bytesPerSecond = 2000 })
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if err := c.Fetch(ctx, s.digest); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		time.Sleep(2 * lingerFor)
		if c.has(s.digest) || c.Progress(s.digest) != "" || c.Usage().Bytes != 0 {
			t.Errorf("got the progress %q and %+v, want nothing", c.Progress(s.digest), c.Usage())
		}
	})
}

func FuzzParcel(f *testing.F) {
	s := newSample(f, "fft@1.0.0", 100)
	f.Add(parcel{kind: kindPiece, digest: s.digest, pack: 1, number: 2, data: []byte("x")}.encode())
	f.Add(makePack(s.code))
	f.Fuzz(func(t *testing.T, body []byte) {
		if p := decode("a", body); p.kind != kindDamaged && !bytes.Equal(p.encode(), body) {
			t.Errorf("%+v is written back differently", p)
		}
		if code, err := unpack(s.digest, body); err == nil && !bytes.Equal(code, s.code) {
			t.Error("another module passed for the digest")
		}
	})
}

func FuzzNotice(f *testing.F) {
	s := newSample(f, "fft@1.0.0", 1)
	f.Add(s.Canonical())
	f.Fuzz(func(t *testing.T, text []byte) {
		if known := describe(text, nil); known != nil {
			for _, digest := range Modules(known.Descriptor) {
				if decode("", parcel{kind: kindAsk, digest: digest}.encode()).digest != digest {
					t.Errorf("the module %q was let in", digest)
				}
			}
		}
	})
}

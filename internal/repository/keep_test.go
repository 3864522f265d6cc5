package repository

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-mesh/weir/internal/module"
)

func expectError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func TestTypesOutliveARestartButLeftoversDoNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, config := newWorld(t), Config{Store: t.TempDir()}
		a, b := w.start("a", Config{}), w.start("b", config)
		old, latest, own := newSample(t, "fft@1.9.0", 100), newSample(t, "fft@1.10.0", 100), newSample(t, "own@1.0.0", 100)
		a.add(old, latest)
		b.fetch(old)
		b.fetch(latest)
		b.add(own, own, old)
		dir := newDiskShelf(config.Store)
		for _, name := range []string{"123" + temporarySuffix, "abc" + moduleSuffix, fileName(own.Digest(), copySuffix)} {
			if err := dir.write(name, own.Canonical()); err != nil {
				t.Fatal(err)
			}
		}
		w.start("a", Config{})
		b = w.start("b", config)
		b.expectTypes("fft@1.9.0[b] [], fft@1.10.0[] [b], own@1.0.0[b] []")
		if sizes, _ := dir.sizes(); len(sizes) != 6 || len(b.Problems()) > 0 {
			t.Errorf("got the files %v and the problems %q, want three types and their modules", sizes, b.Problems())
		}
		w.start("c", Config{}).fetch(latest)
	})
}

func TestLaterFormatStopsTheStart(t *testing.T) {
	store := t.TempDir()
	if err := os.MkdirAll(filepath.Join(store, "operators", "format-2"), 0o700); err != nil {
		t.Fatal(err)
	}
	_, err := Open(Config{Store: store})
	expectError(t, err, nil, "later release")

	store, text := t.TempDir(), []byte(`{"type":"fft","timers":true}`)
	if err := newDiskShelf(store).write(fileName(module.Digest(text), addedSuffix), text); err != nil {
		t.Fatal(err)
	}
	_, err = Open(Config{Store: store})
	expectError(t, err, nil, "later release")
}

// Stores and other nodes hold these bytes, so they can never change.
func TestFormatsAreFrozen(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	descriptor := `{"type":"fft","version":"1.0.0","summary":"s","inputs":["in"],"output":"what the module emits",` +
		`"parameters":{"n":{"kind":"count","default":"8","min":"0","max":"1000000000","fixed":true}},` +
		`"presets":{"p":{"n":"4"}},"require":{"group":"g"},"limits":{"memory":33554432,"cpu":0.5,"timeout":"1s"},` +
		`"implementations":{"a":{"digest":"DIGEST","require":{"labels":{"arch":"arm"}}}}}`
	if _, ok := readCanonical([]byte(strings.Replace(descriptor, "DIGEST", digest, 1))); !ok {
		t.Error("a descriptor is no longer written as it was")
	}
	want := "05" + strings.Repeat("ab", 32) + "00000102" + "00000003" + "78" + "45d3c180"
	if got := hex.EncodeToString(parcel{kind: kindPiece, digest: digest, pack: 258, number: 3, data: []byte("x")}.encode()); got != want {
		t.Errorf("got the parcel %s, want %s", got, want)
	}
}

func TestDamageOnTheDiskIsFoundAndMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, config := newWorld(t), Config{Store: t.TempDir()}
		a, b, s := w.start("a", config), w.start("b", Config{}), newSample(t, "fft@1.0.0", 20_000)
		dir := newDiskShelf(config.Store)
		spoil := func(name string) {
			data, _ := dir.read(name)
			data[len(data)/2] ^= 1
			if err := dir.write(name, data); err != nil {
				t.Fatal(err)
			}
		}
		expectProblems := func(count int) {
			t.Helper()
			if got := a.Problems(); len(got) != count {
				t.Errorf("got the problems %q, want %d", got, count)
			}
		}
		a.add(s)
		spoil(fileName(s.digest, moduleSuffix))
		wait := b.fetchLater(s)
		time.Sleep(3 * time.Second)
		b.expectProgress(s, "a lacks it")
		expectProblems(1)
		a.add(s)
		wait()
		expectProblems(0)

		spoil(fileName(s.digest, moduleSuffix))
		_, err := a.Module(s.digest)
		expectError(t, err, ErrAbsent, "")
		a.fetch(s)
		a.expectTypes("fft@1.0.0[a] [b]")

		spoil(fileName(s.Digest(), addedSuffix))
		a = w.start("a", config)
		a.expectTypes("fft@1.0.0[] [b]")
		expectProblems(1)
	})
}

func TestAddRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		a, b := w.start("a", Config{}), w.start("b", Config{})
		a.add(newSample(t, "fft@1.0.0", 100))
		expectError(t, b.tryAdd(newSample(t, "fft@1.0.0", 101)), ErrConflict, "the node a holds fft@1.0.0 with other content")

		s := newSample(t, "fft@2.0.0", 100_000)
		s.code[77] ^= 1
		expectError(t, b.tryAdd(s), ErrDamaged, "its digest is")
		s.code[77] ^= 1
		b.picky = true
		expectError(t, b.tryAdd(s), errUnrunnable, "")
		b.expectTypes("fft@1.0.0[a] []")

		expectError(t, b.Upload(s.digest, 100, 50, s.code[:10]), nil, "from the start")
		expectError(t, b.Upload(s.digest, 5, 0, s.code[:10]), nil, "no piece")
		expectError(t, b.Upload(s.digest, 1<<30, 0, s.code[:10]), nil, "may have 16 MiB")
		for i := range maxUploads {
			if err := a.Upload(fmt.Sprint(i), 100, 0, s.code[:10]); err != nil {
				t.Fatal(err)
			}
		}
		expectError(t, a.tryAdd(s), ErrBusy, "")
		time.Sleep(uploadFor + time.Second)
		a.add(s)
	})
}

func TestQuotaGivesUpOnlyCopiesThatAreNotInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		a, b := w.start("a", Config{}), w.start("b", Config{QuotaBytes: 35_000})
		var s [5]sample
		for i := range s {
			s[i] = newSample(t, fmt.Sprintf("t%d@1.0.0", i), 10_000)
		}
		a.add(s[:]...)
		b.fetch(s[0])
		b.fetch(s[1])
		b.fetch(s[2])
		w.do(func() { b.using = s[0].digest })
		b.add(s[3])
		b.expectTypes("t0@1.0.0[a] [b], t1@1.0.0[a] [], t2@1.0.0[a] [b], t3@1.0.0[a b] [], t4@1.0.0[a] []")
		b.add(s[2])
		expectError(t, b.tryAdd(s[4]), ErrFull, "t4@1.0.0 needs 9.78 KiB, and 29.3 KiB of 34.2 KiB are taken")

		before := a.sent()
		wait := b.fetchLater(s[4])
		time.Sleep(time.Hour)
		b.expectProgress(s[4], "no room")
		expectAtMost(t, "bytes sent with no room for them", a.sent()-before, 100)
		if _, err := b.Remove(t.Context(), "t3"); err != nil {
			t.Fatal(err)
		}
		wait()
	})
}

func TestRemovalTakesIdleCopiesAlong(t *testing.T) {
	inMesh(t, func(t *testing.T, s sample, a, b, c *node) {
		remove := func(n *node, name, wantLeft string) {
			t.Helper()
			began := time.Now()
			if left, err := n.Remove(t.Context(), name); err != nil || fmt.Sprint(left.AddedAt, left.CopiedTo) != wantLeft || time.Since(began) > removeRetry {
				t.Errorf("got %v, %v and %v after %v, want %s", left.AddedAt, left.CopiedTo, err, time.Since(began), wantLeft)
			}
		}
		c.fetch(s)
		a.add(newSample(t, "fft@2.0.0", 10))
		c.w.do(func() { c.using = s.digest })
		for name, want := range map[string]string{"fft": "name one of fft@1.0.0, fft@2.0.0", "fft@3.0.0": "no type was added", "fft@1.0.0": "stop its query first"} {
			_, err := c.Remove(t.Context(), name)
			expectError(t, err, nil, want)
		}
		remove(c, "fft@2.0.0", "[a] []")
		remove(a, "fft@"+s.Digest()[:19], "[] [c]")
		c.w.do(func() { c.using = "" })
		remove(b, "fft@1.0.0", "[] []")
		expectAtMost(t, "bytes kept", int(b.Usage().Bytes+c.Usage().Bytes), 0)
		a.add(newSample(t, "fft@1.0.0", 10))
	})
}

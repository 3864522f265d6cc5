package broker

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

var freeze = flag.String("freeze", "", "write the stores of this release to a new `FILE` under testdata")

// frozenAt is the time of day at which the frozen stores were written.
var frozenAt = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const (
	frozenEvents = 30
	// The first are in pages at the subscriber's node, the next in pages at their origin, and the rest in its log.
	frozenDelivered, frozenPaged = 10, 20
	// frozenStale has a validity that has run out when the stores are opened.
	frozenStale = 15
)

func frozenSite(t *testing.T, dir, name string, after time.Duration, peers ...string) *site {
	began := time.Now()
	return startSite(t, Config{Name: name, Store: filepath.Join(dir, name), Groups: []string{"ops"}, Peers: peers},
		func() time.Time { return frozenAt.Add(after + time.Since(began)) })
}

func frozenEvent(i int) *nats.Msg {
	m := message(fmt.Sprintf("plant.pump%d", i%3), fmt.Appendf(nil, `{"value":%d}`, i), "ce-specversion", "1.0", "ce-type", "reading",
		"ce-source", "/meter", "ce-id", strconv.Itoa(i), "ce-delivery", "exactly-once", "ce-priority", strconv.Itoa(i%10), "ce-validity", "24h")
	if i == frozenStale {
		m.Header.Set("ce-validity", "30m")
	}
	if i%4 == 0 {
		m.Header.Set("ce-confidentiality", "ops")
	}
	return m
}

func (s *site) store(m *nats.Msg) (stored api.Stored) {
	s.t.Helper()
	answer, err := s.nc.RequestMsg(m, patience)
	must(s.t, err)
	must(s.t, json.Unmarshal(answer.Data, &stored))
	return stored
}

func (s *site) attachFrozen() *nats.Subscription {
	s.t.Helper()
	sub, err := s.nc.SubscribeSync(nats.NewInbox())
	must(s.t, err)
	call[api.SubReply](s, api.SubjectSub, api.SubRequest{
		Subject: "plant.>", Deliver: sub.Subject, Name: "historian", Require: api.Require{"delivery": "exactly-once", "order": "source", "where": "value >= 0"},
	})
	return sub
}

// Each release that changes the format adds a file with -freeze. None is ever changed or removed.
func TestTheStoresOfEveryReleaseOpenWhole(t *testing.T) {
	if *freeze != "" {
		freezeStores(t, filepath.Join("testdata", *freeze))
	}
	files, _ := filepath.Glob("testdata/store-*.zip")
	if len(files) == 0 {
		t.Fatal("there is no frozen store")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			archive, err := zip.OpenReader(file)
			must(t, err)
			defer archive.Close()
			dir := t.TempDir()
			must(t, os.CopyFS(dir, archive))

			b := frozenSite(t, dir, "b", time.Hour)
			a := frozenSite(t, dir, "a", time.Hour, b.LinkAddr())
			for i := range frozenEvents + 1 {
				if got, want := a.store(frozenEvent(i)), (api.Stored{OK: true, Owed: 1, Duplicate: i < frozenEvents}); got != want {
					t.Errorf("event %d again: got %+v, want %+v", i, got, want)
				}
			}
			sub := b.attachFrozen()
			for i := range frozenEvents + 1 {
				if i == frozenStale {
					continue
				}
				got, want := next(t, sub), frozenEvent(i)
				for name := range want.Header {
					if string(got.Data) != string(want.Data) || got.Header.Get(api.HeaderSubject) != want.Subject || got.Header.Get(name) != want.Header.Get(name) {
						t.Fatalf("got %s with %v, want %s with %v", got.Data, got.Header, want.Data, want.Header)
					}
				}
			}
			if problems := slices.Concat(a.status().Problems, b.status().Problems); len(problems) > 0 {
				t.Errorf("the nodes report %q", problems)
			}
		})
	}
}

func freezeStores(t *testing.T, file string) {
	dir := t.TempDir()
	b := frozenSite(t, dir, "b", 0)
	a := frozenSite(t, dir, "a", 0, b.LinkAddr())
	settle(a, b)
	must(t, b.attachFrozen().Unsubscribe())
	for i := range frozenEvents {
		switch i {
		case frozenDelivered:
			eventually(t, "the first events are at b", func() bool { return a.status().Store.Backlog == 0 })
			b.kill()
		case frozenPaged:
			a.kill()
			a = frozenSite(t, dir, "a", time.Minute)
		}
		if stored := a.store(frozenEvent(i)); stored.Owed != 1 {
			t.Fatalf("event %d: got %+v", i, stored)
		}
	}
	// The origin is still running, so its files are as after SIGKILL.
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	must(t, err)
	archive := zip.NewWriter(out)
	must(t, archive.AddFS(os.DirFS(dir)))
	must(t, archive.Close())
	must(t, out.Close())
}

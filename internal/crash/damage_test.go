//go:build linux

package crash

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

func truncate(content []byte, at int) []byte { return content[:at] }

func flipBit(content []byte, at int) []byte {
	content[at] ^= 0x10
	return content
}

// harm changes each file of a store that holds data, at that place.
func harm(t *testing.T, store string, data []byte, change func(content []byte, at int) []byte) {
	t.Helper()
	var harmed int
	must(t, filepath.WalkDir(store, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		at := bytes.Index(content, data)
		if err != nil || at < 0 {
			return err
		}
		harmed++
		return os.WriteFile(path, change(content, at), 0o600)
	}))
	if harmed == 0 {
		t.Fatalf("no file in %s holds the event", store)
	}
}

func TestDamageIsReportedAndNeverDelivered(t *testing.T) {
	t.Parallel()
	const count, victim = 2000, 1000
	// A node that is stopped leaves its events in pages, and one that is killed in its log.
	for _, c := range []struct {
		name     string
		atOrigin bool
		end      func(*testproc.Node)
		change   func([]byte, int) []byte
	}{
		{"flipped bit at a stopped origin", true, (*testproc.Node).Stop, flipBit},
		{"truncated file at a killed origin", true, (*testproc.Node).Kill, truncate},
		{"flipped bit at a killed subscriber's node", false, (*testproc.Node).Kill, flipBit},
		{"truncated file at a stopped subscriber's node", false, (*testproc.Node).Stop, truncate},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b, _ := pair(t)
			testproc.Start(a, b)
			register(t, b, "log", "x")
			s, holder := series{subject: "x", source: "meter", size: 500}, b
			if c.atOrigin {
				holder = a
				b.Kill()
			}
			s.store(t, a, 0, count)
			if !c.atOrigin {
				awaitNoBacklog(t, a)
			}
			c.end(holder)
			harm(t, holder.Store, s.data(victim), c.change)
			if holder.Start(); !b.Up() {
				b.Start()
			}

			s.store(t, a, count, count+1)
			sub := subCommand(b, "log", "x")
			missing := count + 1 - printedInOrder(t, sub, s, count)
			awaitReport(t, holder, "the store is damaged")
			holder.Await(`damaged.*the subscription \\"log\\"`)
			sub.Await(`lost to damage in the store of node ` + holder.Name)
			testmesh.Eventually(t, "a report of "+strconv.Itoa(missing)+" lost events", func() bool {
				exact, atMost := reportedLosses(sub.Stderr.String())
				return exact <= missing && missing <= exact+atMost
			})
			if missing == 0 || missing == count {
				t.Errorf("%d of %d events are missing, want the damaged one and not all", missing, count)
			}
			t.Logf("%d events are missing, and the subscriber says:\n%s", missing, &sub.Stderr)
		})
	}
}

// printedInOrder counts the events up to the last, which must be whole and come once and in order.
func printedInOrder(t *testing.T, sub *testproc.Process, s series, last int) (count int) {
	t.Helper()
	testmesh.Eventually(t, "the last event", func() bool {
		out := sub.Stdout.String()
		return strings.Contains(out, `"id":"`+strconv.Itoa(last)+`"`) && strings.HasSuffix(out, "\n")
	})
	before := -1
	for line := range strings.Lines(sub.Stdout.String()) {
		var m client.Message
		must(t, json.Unmarshal([]byte(line), &m.Event))
		id, err := strconv.Atoi(m.Event.ID())
		must(t, err)
		if must(t, s.check(&m, id)); id <= before {
			t.Fatalf("got event %d after %d, want a later one", id, before)
		}
		before, count = id, count+1
	}
	return count
}

var lossReport = regexp.MustCompile(`(up to )?(\d+) events? lost to damage`)

func reportedLosses(stderr string) (exact, atMost int) {
	for _, match := range lossReport.FindAllStringSubmatch(stderr, -1) {
		if count, _ := strconv.Atoi(match[2]); match[1] == "" {
			exact += count
		} else {
			atMost += count
		}
	}
	return exact, atMost
}

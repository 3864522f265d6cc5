package pki

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/pki/keyfile"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

var start = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMesh(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "mesh")
	_, err := Init(dir, start)
	check(t, err)
	return dir
}

func issue(t testing.TB, dir, name string, groups ...string) *Creds {
	t.Helper()
	issued, err := Issue(dir, Request{Name: name, Groups: groups, Validity: DefaultValidity}, start)
	check(t, err)
	creds, err := LoadCreds(issued.Path)
	check(t, err)
	return creds
}

func causeOf(err error) Cause {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Cause
	}
	return ""
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestGroupsNest(t *testing.T) {
	for group, want := range map[string]bool{"plant": true, "plant/north": true, "plant/north/a": false, "plan": false, "plant/nor": false, "north": false, "": false} {
		if got := (Peer{Groups: []string{"ops", "plant/north"}}).In(group); got != want {
			t.Errorf("in %q: got %v, want %v", group, got, want)
		}
	}
	for _, bad := range []string{"", "/a", "a/", "a//b", "a,b", "a b", strings.Repeat("a/", 128) + "a"} {
		if _, err := tidyGroups([]string{bad}); err == nil {
			t.Errorf("%q passes for a group", bad)
		}
	}
}

func TestCertificateCarriesNameAndGroups(t *testing.T) {
	a, err := newAuthority(start)
	check(t, err)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[A-Za-z0-9][\w-]{0,62}`).Draw(t, "name")
		groups := rapid.SliceOfN(rapid.StringMatching(`[a-z][\w-]{0,9}(/[a-z]{1,9}){0,2}`), 0, MaxGroups).Draw(t, "groups")
		c, err := a.issue(Request{Name: name, Groups: groups, Validity: time.Hour}, start)
		slices.Sort(groups)
		if err != nil || c.Name != name || !slices.Equal(c.Groups, slices.Compact(groups)) {
			t.Fatalf("got %v, %v", c, err)
		}
	})
}

func TestCertificateIsSmall(t *testing.T) {
	if size := len(issue(t, newMesh(t), "station", "plant/north").Certificate); size > 250 {
		t.Errorf("it has %d bytes", size)
	}
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("modes say nothing on Windows")
	}
	dir := newMesh(t)
	issue(t, dir, "a")
	for name, want := range map[string]os.FileMode{".": 0o700, AuthorityFile: 0o600, "a.creds": 0o600} {
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want %v", name, info, err, want)
		}
	}
	path := filepath.Join(dir, "a.creds")
	check(t, os.Chmod(path, 0o640))
	if _, err := LoadCreds(path); !errors.Is(err, keyfile.ErrExposed) || !says(err, "chmod 600 "+path) {
		t.Errorf("got %v, want the chmod", err)
	}
}

func TestParseCredsNamesTheWrongFile(t *testing.T) {
	dir := newMesh(t)
	a, b := issue(t, dir, "a"), issue(t, dir, "b")
	edited := append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(a.PEM(), []byte("\n"), []byte("\r\n"))...)
	if got, err := ParseCreds(edited); err != nil || got.Serial != a.Serial {
		t.Errorf("with a BOM and CRLF: got %v, %v", got, err)
	}
	authority, err := os.ReadFile(filepath.Join(dir, AuthorityFile))
	check(t, err)
	for want, data := range map[string][]byte{
		"empty":                nil,
		"NATS user":            []byte("-----BEGIN NATS USER JWT-----\nx\n------END NATS USER JWT------\n"),
		"authority's key":      authority,
		"publisher's private":  keyfile.AppendKey(nil, a.key),
		"damaged":              a.PEM()[:700],
		"key does not match":   (&Creds{Peer: a.Peer, trust: a.trust, key: b.key}).PEM(),
		"not a node's of its ": (&Creds{Peer: a.Peer, trust: issue(t, newMesh(t), "a").trust, key: a.key}).PEM(),
	} {
		if _, err := ParseCreds(data); !says(err, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAuthorityIsNoNode(t *testing.T) {
	trust := issue(t, newMesh(t), "a").Trust()
	if _, err := trust.Verify(trust.authority.Raw, start); causeOf(err) != Malformed {
		t.Errorf("got %v", err)
	}
}

func TestSignatureHoldsOnlyInItsDomain(t *testing.T) {
	dir := newMesh(t)
	a, b := issue(t, dir, "a"), issue(t, dir, "b")
	message := []byte("record")
	sig := a.Sign("map", message)
	if !a.Verify("map", message, sig) {
		t.Error("a good signature fails")
	}
	if a.Verify("seal", message, sig) || a.Verify("map", []byte("other"), sig) || b.Verify("map", message, sig) || (Peer{}).Verify("map", message, sig) {
		t.Error("it holds for another domain, message or key")
	}
	if ed25519.Verify(a.PublicKey, message, a.Sign("", message)) {
		t.Error("the empty domain is that of TLS")
	}
}

func TestRevocationCoversEveryEarlierCertificate(t *testing.T) {
	dir := newMesh(t)
	holder, first := NewHolder(issue(t, dir, "hub")), issue(t, dir, "a")
	second, err := Renew(dir, Request{Name: "a", Validity: time.Hour}, start)
	check(t, err)
	list, count, err := Revoke(dir, "a", start)
	check(t, err)
	if newer, err := holder.Adopt(list.DER()); !newer || err != nil || count != 2 {
		t.Fatalf("got %v, %v, and %d revoked", newer, err, count)
	}
	if newer, err := holder.Adopt(first.Trust().List().DER()); newer || err != nil {
		t.Errorf("an older list: got %v, %v", newer, err)
	}
	if _, err := NewHolder(issue(t, newMesh(t), "x")).Adopt(list.DER()); !says(err, "another authority") {
		t.Errorf("a foreign list: got %v", err)
	}
	for c, want := range map[*Creds]Cause{first: Revoked, second.Creds: Revoked, issue(t, dir, "a"): ""} {
		if _, err := holder.Trust().Verify(c.Certificate, start); causeOf(err) != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRenewalRevokesOnlyIfAGroupIsLost(t *testing.T) {
	dir := newMesh(t)
	for i, c := range []struct {
		groups []string
		lost   bool
	}{{nil, false}, {[]string{"plant/north", "ops"}, false}, {[]string{"plant/north/a"}, false}, {[]string{"plant"}, true}, {[]string{}, true}} {
		old := issue(t, dir, fmt.Sprint("n", i), "plant/north")
		next, err := Renew(dir, Request{Name: old.Name, Groups: c.groups, Validity: time.Hour}, start)
		check(t, err)
		holder := NewHolder(old)
		check(t, holder.Renew(next.Creds, start))
		if got := holder.Trust().List().Revokes(old.Serial); got != c.lost || holder.Creds().In("plant/north") == c.lost {
			t.Errorf("to %q: revoked is %v, in %q", c.groups, got, holder.Creds().Groups)
		}
	}
}

func TestHolderKeepsItsCredsWhenOfferedBadOnes(t *testing.T) {
	dir := newMesh(t)
	own := issue(t, dir, "a")
	short, err := Renew(dir, Request{Name: "a", Validity: time.Minute}, start)
	check(t, err)
	holder := NewHolder(own)
	for want, next := range map[string]*Creds{"another authority": issue(t, newMesh(t), "a"), "for node b": issue(t, dir, "b"), "expired": short.Creds} {
		if err := holder.Renew(next, start.Add(time.Hour)); !says(err, want) || holder.Creds() != own {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOldIndexCannotUndoARevocation(t *testing.T) {
	dir := newMesh(t)
	issue(t, dir, "a")
	path := filepath.Join(dir, indexFile)
	backup, err := os.ReadFile(path)
	check(t, err)
	_, _, err = Revoke(dir, "a", start)
	check(t, err)
	check(t, os.WriteFile(path, backup, 0o600))
	if _, err := Issue(dir, Request{Name: "b", Validity: time.Hour}, start); !says(err, "is older than") {
		t.Errorf("got %v", err)
	}
}

func TestListFromACopiedDirectoryIsNotTakenForTheOneHeld(t *testing.T) {
	dir, backup := newMesh(t), t.TempDir()
	holder := NewHolder(issue(t, dir, "a"))
	issue(t, dir, "b")
	check(t, os.CopyFS(backup, os.DirFS(dir)))
	check(t, os.Chmod(filepath.Join(backup, AuthorityFile), 0o600))
	adopt := func(dir, revoked string) error {
		list, _, err := Revoke(dir, revoked, start)
		check(t, err)
		_, err = holder.Adopt(list.DER())
		return err
	}
	check(t, errors.Join(adopt(dir, "a"), adopt(dir, "a")))
	if err := adopt(backup, "b"); !says(err, "two copies") {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentCommandsLoseNothing(t *testing.T) {
	const nodes = 8
	dir := newMesh(t)
	var wg sync.WaitGroup
	for i := range nodes {
		wg.Go(func() {
			name := fmt.Sprint("n", i)
			_, issueErr := Issue(dir, Request{Name: name, Validity: time.Hour}, start)
			if _, _, err := Revoke(dir, name, start); err != nil || issueErr != nil {
				t.Error(issueErr, err)
			}
		})
	}
	wg.Wait()
	list, err := ReadList(dir)
	check(t, err)
	if list.Number() != nodes || list.Len() != nodes {
		t.Errorf("list %d has %d entries, want %d of both", list.Number(), list.Len(), nodes)
	}
}

func TestFullestListFitsItsLimit(t *testing.T) {
	a, err := newAuthority(start)
	check(t, err)
	x := &index{List: 1, ListedAt: start}
	for i := range MaxRevoked + 1 {
		x.Certificates = append(x.Certificates, Entry{Serial: Serial(1<<62 + i), RevokedAt: start.AddDate(29, 0, 0)})
	}
	if _, err := a.signList(x); err == nil {
		t.Error("one too many was signed")
	}
	x.Certificates = x.Certificates[1:]
	if list, err := a.signList(x); err != nil || list.Len() != MaxRevoked {
		t.Errorf("got %v", err)
	}
}

func FuzzOnlyTheAuthorityIsBelieved(f *testing.F) {
	dir := newMesh(f)
	c := issue(f, dir, "a", "g")
	f.Add(c.Certificate)
	f.Add(c.Trust().List().DER())
	f.Add(c.PEM())
	f.Fuzz(func(t *testing.T, data []byte) {
		if peer, err := c.Trust().Verify(data, start); err == nil && !peer.PublicKey.Equal(c.PublicKey) || err != nil && causeOf(err) == "" {
			t.Errorf("got %v, %v", peer, err)
		}
		if list, err := c.Trust().ParseList(data); err == nil && list.Number() != 0 {
			t.Errorf("got list %d", list.Number())
		}
		if got, err := ParseCreds(data); err == nil && !got.Verify("d", data, got.Sign("d", data)) {
			t.Error("got credentials that cannot sign")
		}
	})
}

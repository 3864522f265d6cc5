package pki

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func socketPair(t *testing.T) (dialled, accepted net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	dialled, err = net.Dial("tcp", listener.Addr().String())
	check(t, err)
	accepted, err = listener.Accept()
	check(t, err)
	for _, conn := range []net.Conn{dialled, accepted} {
		check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		t.Cleanup(func() { conn.Close() })
	}
	return dialled, accepted
}

type outcome struct {
	conn *tls.Conn
	peer Peer
	err  error
}

func begin(shake func(net.Conn, time.Time) (*tls.Conn, Peer, error), conn net.Conn, now time.Time) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		secured, peer, err := shake(conn, now)
		if err != nil {
			conn.Close()
		}
		done <- outcome{secured, peer, err}
	}()
	return done
}

func TestLinkShowsTheCurrentCredentials(t *testing.T) {
	dir := newMesh(t)
	a, b := NewHolder(issue(t, dir, "a")), NewHolder(issue(t, dir, "b"))
	renewed, err := Renew(dir, Request{Name: "a", Groups: []string{"plant/north"}, Validity: time.Hour}, start)
	check(t, err)
	check(t, a.Renew(renewed.Creds, start))
	near, far := socketPair(t)
	accepting := begin(b.Accept, far, start)
	dialled, accepted := <-begin(a.Dial, near, start), <-accepting
	check(t, errors.Join(dialled.err, accepted.err))
	if dialled.peer.Name != "b" || accepted.peer.Serial != renewed.Creds.Serial || !accepted.peer.In("plant") {
		t.Errorf("got %v and %v", dialled.peer, accepted.peer)
	}
	_, err = io.WriteString(accepted.conn, "INFO\n")
	check(t, err)
	if line, err := bufio.NewReader(dialled.conn).ReadString('\n'); line != "INFO\n" {
		t.Errorf("after the verdict came %q, %v", line, err)
	}
}

func TestBothEndsLearnWhy(t *testing.T) {
	dir := newMesh(t)
	revoked, good := issue(t, dir, "revoked"), issue(t, dir, "good")
	_, _, err := Revoke(dir, "revoked", start)
	check(t, err)
	short, err := Issue(dir, Request{Name: "short", Validity: time.Hour}, start)
	check(t, err)
	judge, later := NewHolder(issue(t, dir, "judge")), start.Add(2*time.Hour)
	for _, c := range []struct {
		creds         *Creds
		judged, own   time.Time
		cause         Cause
		both, refused string
	}{
		{issue(t, newMesh(t), "x"), start, start, OtherAuthority, "another authority", ""},
		{revoked, start, start, Revoked, "node revoked is revoked", "the peer refused"},
		{short.Creds, later, later, Expired, "expired at 2030-01-02T04:04:05Z", "the peer refused"},
		{short.Creds, later, start, Expired, "expired at", "clocks is wrong"},
		{good, time.Unix(0, 0), start, NotYetValid, "check the clock", "clocks is wrong"},
	} {
		other := NewHolder(c.creds)
		for _, judgeDials := range []bool{false, true} {
			near, far := socketPair(t)
			judges, shows := judge.Accept, other.Dial
			if judgeDials {
				judges, shows = judge.Dial, other.Accept
			}
			judging := begin(judges, near, c.judged)
			refused, refuser := <-begin(shows, far, c.own), <-judging
			for _, end := range []outcome{refused, refuser} {
				if causeOf(end.err) != c.cause || !says(end.err, c.both) || end.conn != nil {
					t.Errorf("got %v, want %s and %q", end.err, c.cause, c.both)
				}
			}
			if !says(refused.err, c.refused) {
				t.Errorf("got %v, want %q", refused.err, c.refused)
			}
		}
	}
}

func TestClientWithoutTheKeyGetsNoLink(t *testing.T) {
	dir := newMesh(t)
	hub, a, b := NewHolder(issue(t, dir, "hub")), issue(t, dir, "a"), issue(t, dir, "b")
	near, far := socketPair(t)
	accepting := begin(hub.Accept, far, start)
	dialled := <-begin(NewHolder(&Creds{Peer: a.Peer, trust: a.trust, key: b.key}).Dial, near, start)
	if accepted := <-accepting; !says(accepted.err, "invalid signature") || dialled.err == nil {
		t.Errorf("got %v and %v", accepted.err, dialled.err)
	}
}

func TestClientWithoutCertificateReadsWhy(t *testing.T) {
	near, far := socketPair(t)
	accepting := begin(NewHolder(issue(t, newMesh(t), "hub")).Accept, far, start)
	line, _ := bufio.NewReader(tls.Client(near, &tls.Config{InsecureSkipVerify: true})).ReadString('\n')
	if err := (<-accepting).err; causeOf(err) != NoCertificate || !strings.HasPrefix(line, "no no-certificate ") {
		t.Errorf("got %v, and the client read %q", err, line)
	}
}

func TestPlainNodeAndSecureNodeBothLearnWhy(t *testing.T) {
	hub := NewHolder(issue(t, newMesh(t), "hub"))
	for _, c := range []struct {
		shake func(net.Conn, time.Time) (*tls.Conn, Peer, error)
		first string
	}{{hub.Dial, "INFO {}\r\n"}, {hub.Accept, "CONNECT {}\r\n"}, {hub.Accept, ""}} {
		plain, secure := socketPair(t)
		if c.first == "" {
			check(t, secure.SetDeadline(time.Unix(1, 0)))
		}
		_, err := io.WriteString(plain, c.first)
		check(t, err)
		err = (<-begin(c.shake, secure, start)).err
		heard, _ := io.ReadAll(plain)
		if causeOf(err) != NoTLS || causeOf(CheckPlain(heard)) != ExpectsTLS {
			t.Errorf("after %q: got %v, and the plain end read %.20q", c.first, err, heard)
		}
	}
	check(t, CheckPlain([]byte("INFO {}")))
}

func FuzzVerdictIsBoundedAndPrintable(f *testing.F) {
	hub := NewHolder(issue(f, newMesh(f), "hub"))
	for _, seed := range []string{"ok\nINFO", "okay\n", "no expired \x1b[2J\n", "no\n", strings.Repeat("no ", 999)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		r := strings.NewReader(input)
		err := hub.readVerdict(r, hub.Creds(), start)
		if (err == nil) != strings.HasPrefix(input, "ok\n") || len(input)-r.Len() > maxVerdictBytes || err != nil && printableASCII(err.Error()) != err.Error() {
			t.Errorf("got %q, with %d bytes left", err, r.Len())
		}
	})
}

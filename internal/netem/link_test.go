package netem

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a link and the listener that it leads to.
type rig struct {
	*Link
	tb     testing.TB
	target *net.TCPListener
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRig(tb testing.TB, s Shape) rig {
	target := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	link := must(Listen(target.Addr().String(), s))
	tb.Cleanup(func() { link.Close(); target.Close() })
	return rig{link, tb, target}
}

func (r rig) own(c net.Conn) *net.TCPConn {
	r.tb.Cleanup(func() { c.Close() })
	_ = c.SetDeadline(time.Now().Add(patience))
	return c.(*net.TCPConn)
}

func (r rig) dial() *net.TCPConn { return r.own(must(net.Dial("tcp", r.Addr()))) }

func (r rig) accepted() *net.TCPConn {
	_ = r.target.SetDeadline(time.Now().Add(patience))
	return r.own(must(r.target.Accept()))
}

func (r rig) connect() (client, server *net.TCPConn) {
	client, server = r.dial(), r.accepted()
	must(server.Write([]byte("hello")))
	expect(r.tb, client, "hello")
	return client, server
}

func expect(tb testing.TB, c net.Conn, want string) {
	tb.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		tb.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func expectSilence(t *testing.T, c net.Conn) {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if n, err := c.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes, %v; want silence", n, err)
	}
	_ = c.SetReadDeadline(time.Now().Add(patience))
}

func send(c *net.TCPConn, data []byte) {
	_, _ = c.Write(data)
	_ = c.CloseWrite()
}

func TestCarriesBytesAndHalfCloses(t *testing.T) {
	for _, s := range []Shape{{}, {Delay: 5 * time.Millisecond, Jitter: 3 * time.Millisecond, BitsPerSecond: 100e6, BufferBytes: 20_000}} {
		r := newRig(t, s)
		client, server := r.connect()
		data := make([]byte, 1<<20)
		must(rand.Read(data))
		go send(client, data)
		if got := must(io.ReadAll(server)); !bytes.Equal(got, data) {
			t.Fatalf("%+v: %d bytes arrived, and differ from the %d sent", s, len(got), len(data))
		}
		send(server, []byte("done"))
		if got := must(io.ReadAll(client)); string(got) != "done" {
			t.Errorf("%+v: the answer is %q", s, got)
		}
		if to, from := r.Bytes(); to != 1<<20 || from != 9 {
			t.Errorf("%+v: Bytes() = %d, %d", s, to, from)
		}
	}
}

func TestConnectionsShareTheBottleneck(t *testing.T) {
	r := newRig(t, Shape{Delay: 50 * time.Millisecond, BitsPerSecond: 8e6})
	client1, server1 := r.connect()
	client2, server2 := r.connect()
	start := time.Now()
	go send(client1, make([]byte, 200_000))
	go send(client2, make([]byte, 200_000))
	n := must(io.Copy(io.Discard, server1)) + must(io.Copy(io.Discard, server2))
	if took, least := time.Since(start), 450*time.Millisecond; n != 400_000 || took < least {
		t.Errorf("%d bytes took %v, want 400000 in %v or more", n, took, least)
	}
}

func TestFullFIFOStopsTheSender(t *testing.T) {
	r := newRig(t, Shape{BitsPerSecond: 50_000, BufferBytes: 8000})
	client, _ := r.connect()
	_ = client.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
	if n, err := client.Write(make([]byte, 64<<20)); err == nil {
		t.Errorf("the link took all %d bytes", n)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := r.toTarget.queuedBytes; got > 8000+mtuBytes {
		t.Errorf("the FIFO holds %d bytes, want about 8000", got)
	}
}

func TestSetShapeFreesABacklog(t *testing.T) {
	r := newRig(t, Shape{})
	client, server := r.connect()
	r.SetShape(Shape{BitsPerSecond: 1})
	must(client.Write([]byte("this would take minutes")))
	expectSilence(t, server)
	r.SetShape(Shape{BitsPerSecond: 1e6})
	expect(t, server, "this would take minutes")
}

func TestStallHoldsEverythingUntilResume(t *testing.T) {
	r := newRig(t, Shape{})
	client, server := r.connect()
	r.Stall()
	send(client, []byte("held"))
	must(server.Write([]byte("back")))
	late := r.dial()
	must(late.Write([]byte("late")))
	expectSilence(t, server)
	expectSilence(t, client)
	_ = r.target.SetDeadline(time.Now().Add(50 * time.Millisecond))
	if _, err := r.target.Accept(); err == nil {
		t.Fatal("a new connection crossed a stalled link")
	}
	r.Resume()
	if got := must(io.ReadAll(server)); string(got) != "held" {
		t.Errorf("read %q, want held", got)
	}
	expect(t, client, "back")
	expect(t, r.accepted(), "late")
}

func TestResetFailsBothEnds(t *testing.T) {
	r := newRig(t, Shape{})
	for range 20 {
		client, server := r.connect()
		r.Reset()
		for _, end := range []net.Conn{client, server} {
			if _, err := io.ReadAll(end); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("the read ended with %v, want a reset", err)
			}
		}
	}
}

func TestAbandonLeavesConnectionsHalfOpen(t *testing.T) {
	r := newRig(t, Shape{})
	client, server := r.connect()
	r.Abandon()
	must(client.Write([]byte("lost")))
	client.Close()
	r.connect()
	expectSilence(t, server)
}

func TestSetTargetRedirectsNewConnections(t *testing.T) {
	r, other := newRig(t, Shape{}), newRig(t, Shape{})
	client, server := r.connect()
	r.SetTarget(other.target.Addr().String())
	must(r.dial().Write([]byte("new")))
	expect(t, other.accepted(), "new")
	must(client.Write([]byte("old")))
	expect(t, server, "old")
}

func TestRefusesNegativeShape(t *testing.T) {
	if _, err := Listen("127.0.0.1:0", Shape{Delay: -1}); err == nil {
		t.Error("a negative delay was accepted")
	}
}

// BenchmarkRate reports how near a full link comes to its rate on real sockets.
func BenchmarkRate(b *testing.B) {
	for _, rate := range []int64{50e3, 1e6, 10e6, 100e6} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			for b.Loop() {
				client, server := newRig(b, Shape{BitsPerSecond: rate}).connect()
				data := make([]byte, rate/4)
				start := time.Now()
				go send(client, data)
				n := must(io.Copy(io.Discard, server))
				b.ReportMetric(100*float64(8*n)/time.Since(start).Seconds()/float64(rate), "%-of-rate")
			}
		})
	}
}

package broker

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/wire"
)

func TestPeerOfALaterProtocolIsExplainedInTheStatus(t *testing.T) {
	future, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer future.Close()
	s := newSite(t, "a", future.Addr().String())
	conn, err := future.Accept()
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	hello := wire.Wrap(nil, "s", 1, &wire.Frame{QmEvent: wire.Bytes(&wire.QMEvent{
		Kind: &wire.QMEvent_Hello{Hello: &wire.Hello{Protocol: 9, OldestProtocol: 8, Name: "future"}},
	})})
	_, err = fmt.Fprintf(conn, "INFO {\"weir\":9}\r\nLMSG w %d\r\n%s\r\n", len(hello), hello)
	must(t, err)
	const says = `node "future" speaks link protocol 8 to 9, and node "a" 1 to`
	if told, _ := io.ReadAll(conn); !strings.Contains(string(told), says) {
		t.Errorf("the peer is told %q", told)
	}
	s.awaitLog("upgrade the older one")
	if status := s.status(); len(status.Links) > 0 || !strings.Contains(fmt.Sprint(status.Problems), says) {
		t.Errorf("got the links %+v and the problems %q", status.Links, status.Problems)
	}
}

func TestPeerOfALaterTLSProtocolIsExplained(t *testing.T) {
	dir := t.TempDir()
	_, err := pki.Init(dir, time.Now())
	must(t, err)
	_, err = pki.Issue(dir, pki.Request{Name: "a", Validity: time.Hour}, time.Now())
	must(t, err)
	s := startSite(t, Config{Creds: filepath.Join(dir, "a.creds")}, time.Now)
	if conn, err := tls.Dial("tcp", s.LinkAddr(), &tls.Config{NextProtos: []string{"weir/2"}, ServerName: "a"}); err == nil {
		conn.Close()
		t.Error("the node has agreed to weir/2")
	}
	s.awaitLog("the peer does not speak weir/1")
}

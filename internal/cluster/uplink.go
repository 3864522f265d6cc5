package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/leaf"
)

const (
	// origin is the cluster that every attached node claims to belong to. NATS passes neither
	// messages nor interest between the leaves of one cluster, so what a former holder
	// still writes or wants never reaches the present one.
	origin = "weir-attached"
	// headerSlack allows for the headers that a server adds beyond its max_payload.
	headerSlack = 64 << 10
)

// serverInfo is what a leaf port says of itself, and after the login of our rights.
type serverInfo struct {
	TLSRequired bool     `json:"tls_required"`
	Nonce       string   `json:"nonce"`
	LeafURLs    []string `json:"leafnode_urls"`
	MaxPayload  int      `json:"max_payload"`

	Admitted  bool             `json:"connect_info"`
	Publish   *access.Subjects `json:"export"`
	Subscribe *access.Subjects `json:"import"`
}

// uplink is a leaf connection to the cluster that is logged in, and has subscribed to nothing.
type uplink struct {
	net.Conn
	reader  *leaf.Reader
	address string
	terms   serverInfo
}

func dialUplink(ctx context.Context, address, node string, l *login) (_ *uplink, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("there is no leaf port at %s (%w); give each server `leafnodes { port: 7422 }`, or name its port with --cluster-leaf", address, err)
	}
	u := &uplink{Conn: conn, address: address}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() }) // the login reports it
	if err = u.logIn(node, l); !stop() {
		err = errors.New("it did not answer in time; check that it is a server's leaf port, and has no handshake_first")
	}
	if err != nil {
		_ = conn.Close() // the first error is the one to tell
		return nil, fmt.Errorf("cannot use the leaf port at %s: %w", address, err)
	}
	return u, nil
}

func (u *uplink) logIn(node string, l *login) error {
	// The server says nothing more until it is spoken to, so this buffer takes no other bytes.
	line, err := bufio.NewReaderSize(u.Conn, leaf.MaxLineBytes).ReadSlice('\n')
	var hello serverInfo
	if text, ok := strings.CutPrefix(string(line), "INFO "); err != nil || !ok || json.Unmarshal([]byte(text), &hello) != nil || len(hello.LeafURLs) == 0 {
		return errors.New("it is some other port; name the one in the server's leafnodes block with --cluster-leaf")
	}
	if err := u.secure(hello.TLSRequired, l); err != nil {
		return err
	}
	g, err := l.greeting(hello.Nonce)
	if err != nil {
		return fmt.Errorf("%w; check the file of creds or nkey", err)
	}
	g.Name, g.Cluster, g.Headers = "weir-"+node, origin, true
	u.reader = leaf.NewReader(u.Conn, hello.MaxPayload+headerSlack)
	_, err = u.Write(leaf.AppendGreeting(nil, leaf.Connect, g))
	for op := new(leaf.Op); err == nil && !u.terms.Admitted; {
		switch err = u.reader.Read(op); {
		case err != nil:
		case op.Kind == leaf.Err:
			return fmt.Errorf("it refused the login (%.200s); let the same login use the client port and the leaf port", op.Text)
		case op.Kind == leaf.Info:
			err = json.Unmarshal(op.Text, &u.terms)
		}
	}
	if err != nil {
		return fmt.Errorf("the login failed (%w); see the server's log, and check cert and key", err)
	}
	return nil
}

func (u *uplink) secure(required bool, l *login) error {
	switch {
	case !required && l.applied.Secure:
		return errors.New("it has no TLS, so the login is not sent; give the server's leafnodes block a tls block")
	case !required:
		return nil
	}
	host, _, _ := net.SplitHostPort(u.address)
	config, err := l.tlsFor(host)
	if err == nil {
		secured := tls.Client(u.Conn, config)
		u.Conn, err = secured, secured.HandshakeContext(context.Background()) // dialUplink bounds it
	}
	if err != nil {
		return fmt.Errorf("TLS failed (%w); give as ca the authority of the server's certificate", err)
	}
	return nil
}

// send gives up on a server that has not read for so long.
func send(conn net.Conn, lines []byte, patience time.Duration) error {
	if err := conn.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := conn.Write(lines)
	return err
}

package mesh

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	renewalDomain pki.Domain = "renewal"
	// warnEvery is how often a certificate that is about to end is announced.
	warnEvery = 24 * time.Hour
	// maxWarnings bounds the other nodes whose certificates the status warns of.
	maxWarnings = 10
)

// ErrNoCreds refuses a revocation list on a node that has no credentials.
var ErrNoCreds = errors.New("this node has no credentials, so it has no use for a revocation list; ask one that runs with --creds")

// Secured is what mutual TLS has shown of a connection.
type Secured struct {
	Peer pki.Peer
	// Binding is known to the two ends of this connection alone.
	Binding []byte
}

// Renew changes to new credentials. No link goes down.
func (n *Node) Renew(now time.Duration, next *pki.Creds) error {
	n.now = now
	known := n.revocations()
	if err := n.config.Creds.Renew(next, n.driver.Wall()); err != nil {
		return err
	}
	// The list may revoke the old certificate, so it goes last.
	for _, c := range n.conns {
		if c.state < closing {
			n.send(c, &wire.QMEvent{Kind: &wire.QMEvent_Renewal{Renewal: &wire.Renewal{
				Certificate: next.Certificate, Signature: next.Sign(renewalDomain, c.secured.Binding),
			}}})
		}
	}
	n.self.groups, n.self.peer, n.warnedAt = next.Groups, next.Peer, longAgo
	n.later(func() { n.engine.Regrouped(n.now) })
	n.healthChanged = true
	if n.republish(); n.revocations() > known {
		n.spreadRevocations(nil)
	}
	return nil
}

func (n *Node) receiveRenewal(c *Conn, r *wire.Renewal) error {
	if c.secured == nil {
		return nil
	}
	peer, err := n.config.Creds.Trust().Verify(r.Certificate, n.driver.Wall())
	switch {
	case err != nil:
		n.config.Log.Warn("a peer's renewed certificate is not accepted", "peer", c.secured.Peer.Name, "error", err)
	case peer.Name != c.secured.Peer.Name || !peer.Verify(renewalDomain, c.secured.Binding, r.Signature):
		return errors.New("it claims a certificate that is not its own")
	default:
		c.secured.Peer = peer
	}
	return nil
}

// revocations is the number of our list.
func (n *Node) revocations() uint64 {
	if n.config.Creds == nil {
		return 0
	}
	return n.config.Creds.Trust().List().Number()
}

func (n *Node) revocationsEvent() *wire.QMEvent {
	return &wire.QMEvent{Kind: &wire.QMEvent_Revocations{Revocations: &wire.Revocations{List: n.config.Creds.Trust().List().DER()}}}
}

// Revoke takes a revocation list, and returns the number of the newest that the node has.
func (n *Node) Revoke(now time.Duration, list []byte) (uint64, error) {
	if n.now = now; n.config.Creds == nil {
		return 0, ErrNoCreds
	}
	err := n.receiveRevocations(nil, list)
	return n.revocations(), err
}

func (n *Node) receiveRevocations(from *Conn, list []byte) error {
	if n.config.Creds == nil {
		return nil
	}
	newer, err := n.config.Creds.Adopt(list)
	if newer {
		n.spreadRevocations(from)
	}
	return err
}

func (n *Node) spreadRevocations(except *Conn) {
	n.config.Log.Info("revocation list taken", "number", n.revocations(), "certificates", n.config.Creds.Trust().List().Len())
	n.flood(except, n.revocationsEvent())
	n.watchCreds()
}

// watchCreds parts from the nodes whose certificates have ended.
func (n *Node) watchCreds() {
	if n.config.Creds == nil {
		return
	}
	trust, wall := n.config.Creds.Trust(), n.driver.Wall()
	for _, c := range slices.Clone(n.conns) {
		if c.secured != nil {
			if err := trust.Check(c.secured.Peer, wall); err != nil {
				n.hangUp(c, wire.Close_CAUSE_ERROR, err)
			}
		}
	}
	for _, m := range n.members {
		if m != n.self && trust.Check(m.peer, wall) != nil {
			n.forgetMember(m)
			n.opener.Reset()
		}
	}
	if warning := n.credsWarning(n.self); warning != "" && n.now-n.warnedAt >= warnEvery {
		n.warnedAt = n.now
		n.notify(Notice{Kind: CredsExpiring, Reason: warning})
	}
}

func (n *Node) credsWarning(m *member) string {
	wall := n.driver.Wall()
	if err := n.config.Creds.Trust().Check(m.peer, wall); err != nil {
		return err.Error()
	}
	if m.peer.NotAfter.Sub(wall) > pki.WarnBefore {
		return ""
	}
	return fmt.Sprintf("the certificate of node %s expires at %s; run `weir keys renew DIR %s`, and put the new file in place of its --creds",
		m.name(), m.peer.NotAfter.UTC().Format(time.RFC3339), m.name())
}

func (n *Node) addCredsStatus(s *api.Status) {
	if n.config.Creds == nil {
		return
	}
	s.Credentials = &api.Credentials{Authority: n.config.Creds.Trust().Authority(), NotAfter: n.self.peer.NotAfter, Revocations: n.revocations()}
	others := 0
	for _, m := range n.sortedMembers() {
		if warning := n.credsWarning(m); warning != "" && (m == n.self || others < maxWarnings) {
			s.Problems, others = append(s.Problems, warning), others+1
		}
	}
}

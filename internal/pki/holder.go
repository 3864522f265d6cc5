package pki

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Holder has a running node's current credentials and the newest revocation
// list that it has seen. It is safe for concurrent use.
type Holder struct {
	mu    sync.Mutex
	creds *Creds
	trust Trust
}

// NewHolder starts with the list that came with creds.
func NewHolder(creds *Creds) *Holder { return &Holder{creds: creds, trust: creds.trust} }

// Creds are the current credentials.
func (h *Holder) Creds() *Creds {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.creds
}

// Trust has the newest list.
func (h *Holder) Trust() Trust {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.trust
}

// Renew changes to credentials of the same authority and name that are good at
// now, and takes their list if it is newer. On an error nothing changes.
func (h *Holder) Renew(next *Creds, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case !next.trust.authority.Equal(h.trust.authority):
		return fmt.Errorf("the new credentials are from another authority: %s, not %s; restart the node to move it to another mesh",
			next.trust.Authority(), h.trust.Authority())
	case next.Name != h.creds.Name:
		return fmt.Errorf("the new credentials are for node %s, and this is %s; give it its own file", next.Name, h.creds.Name)
	}
	trust := h.trust
	if next.trust.list.NewerThan(trust.list) {
		trust = next.trust
	}
	if err := trust.Check(next.Peer, now); err != nil {
		return err
	}
	h.creds, h.trust = next, trust
	return nil
}

// Adopt takes a list that the authority signed, if it is newer than the one held.
func (h *Holder) Adopt(der []byte) (newer bool, err error) {
	list, err := h.Trust().ParseList(der)
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if held := h.trust.list; list.number == held.number && !slices.Equal(list.serials, held.serials) {
		return false, fmt.Errorf("this node holds a different revocation list %d, so the authority's directory has two copies; revoke from the latest one", held.number)
	}
	if newer = list.NewerThan(h.trust.list); newer {
		h.trust.list = list
	}
	return newer, nil
}

package broker

import "github.com/weir-mesh/weir/internal/access"

// maxReturns, or twice as many, inboxes are remembered.
const maxReturns = 1 << 14

// returns remembers the node of each inbox that a delivered event names in its
// replyto attribute. The attribute arrives as it was sent, and interest in inboxes does not spread.
type returns struct{ latest, earlier map[string]*wayBack }

// note leaves a user's inbox with that user, or whoever saw its request could divert the answer.
func (r *returns) note(inbox string, back wayBack) {
	if known := r.find(inbox); known != nil && known.Inbox != back.Inbox {
		if alias, _ := access.ReadStamp(known.Inbox); alias != "" {
			return
		}
	}
	if len(r.latest) >= maxReturns || r.latest == nil {
		r.earlier, r.latest = r.latest, map[string]*wayBack{}
	}
	r.latest[inbox] = &back
}

func (r *returns) find(inbox string) *wayBack {
	if back := r.latest[inbox]; back != nil {
		return back
	}
	return r.earlier[inbox]
}

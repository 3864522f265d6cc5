package login

import (
	"context"
	"slices"
	"sync"
)

// Roster checks logins against users that may change. It is safe for concurrent use.
type Roster struct {
	mu        sync.RWMutex
	directory *directory
	// terms is replaced, and never changed.
	terms map[string]term
}

type term struct {
	ctx context.Context
	end context.CancelFunc
}

// Pass is a login that has succeeded.
type Pass struct {
	User string
	// Term ends when the user is removed or changed, and with it all that the pass allows.
	Term context.Context
}

// NewRoster takes users that have been checked.
func NewRoster(users []User) *Roster {
	r := &Roster{directory: newDirectory(nil)}
	r.Replace(users, nil, func() {})
	return r
}

// Identify waits for a Replace that is under way. Whoever acts on the pass later must look at its Term.
func (r *Roster) Identify(ctx context.Context, a Attempt) (Pass, bool) {
	r.mu.RLock()
	directory, terms := r.directory, r.terms
	r.mu.RUnlock()
	name, ok := directory.Identify(ctx, a)
	if !ok {
		return Pass{}, false
	}
	return Pass{name, terms[name].ctx}, true
}

// Replace ends the terms of the users named in ended, which must include all that are gone
// or have another secret. It then calls meanwhile, before anybody can log in as one of users.
func (r *Roster) Replace(users []User, ended []string, meanwhile func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range ended {
		r.terms[name].end()
	}
	meanwhile()
	old, next, terms := r.directory, newDirectory(users), map[string]term{}
	next.hashing, next.pepper = old.hashing, old.pepper
	for _, u := range users {
		t, stays := r.terms[u.Name]
		if !stays || slices.Contains(ended, u.Name) {
			t.ctx, t.end = context.WithCancel(context.Background())
		} else if u.PasswordHash != "" {
			next.passwords[u.Name] = old.passwords[u.Name] // it need not be proven again
		}
		terms[u.Name] = t
	}
	r.directory, r.terms = next, terms
}

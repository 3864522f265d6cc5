package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// slug makes a name of a share. Unless only dots were replaced, a hash keeps it apart from others.
func slug(share string) string {
	const longest = 40
	plain := len(share) <= longest
	words := strings.FieldsFunc(share, func(c rune) bool {
		kept := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_'
		plain = plain && (kept || c == '.')
		return !kept
	})
	name := strings.Join(words, "-")
	if plain {
		return name
	}
	return strings.TrimPrefix(fmt.Sprintf("%s-%04x", name[:min(len(name), longest)], uint16(xxhash.Sum64String(share))), "-")
}

// freeName is the first of a series that no pool on the node has. A durable pool takes up one that is away.
func (c *Config) freeName(list api.PoolList) string {
	first := "work-" + slug(c.share())
	here := slices.DeleteFunc(slices.Clone(list.Pools), func(p api.Pool) bool { return p.Node != list.Node })
	for _, p := range here {
		if c.durable() && p.State == api.DurableAway && p.Share == c.share() && p.Subject == c.pattern() && strings.HasPrefix(p.Name, first) {
			return p.Name
		}
	}
	name := first
	for i := 2; slices.ContainsFunc(here, func(p api.Pool) bool { return p.Name == name }); i++ {
		name = fmt.Sprintf("%s-%d", first, i)
	}
	return name
}

// ListPools asks a node for the pools that it knows.
func ListPools(ctx context.Context, conn *nodeconn.Conn) (api.PoolList, error) {
	list, err := nodeconn.Call[api.PoolList](ctx, conn, api.SubjectPools, nil)
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeUnsupported {
		return list, errors.New("the node runs a release with no worker pools; upgrade it")
	}
	return list, err
}

// subscribe tries the next name if another pool that starts at the same time takes its first choice.
func (r *runner) subscribe(ctx context.Context) error {
	need := r.Need
	need.Share = r.share()
	options := inbox.Options{
		Request: api.SubRequest{Subject: r.pattern(), Require: need.Values()}, Durable: r.durable(), BufferBytes: inbox.DefaultBufferBytes,
		Advised: r.advise, Resubscribed: func() {
			select {
			case r.resubscribed <- struct{}{}:
			default:
			}
		},
	}
	if r.durable() {
		options.Request.Window = min(r.Pool.Workers+r.Pool.QueueJobs, api.MaxWindow)
	}
	var refused error
	for {
		list, err := ListPools(ctx, r.conn)
		if err != nil {
			return err
		}
		name := cmp.Or(r.Name, r.freeName(list))
		if name == options.Request.Name {
			return refused
		}
		options.Request.Name = name
		if r.sub, refused = inbox.Open(ctx, r.conn, options); refused == nil {
			r.self = api.Pool{Name: name, Node: list.Node, Subject: r.pattern(), Share: r.share(), State: api.PoolWorking, Durable: r.durable(), Workers: r.Pool.Workers}
			r.warnOfDurable(list)
			return nil
		}
		if !errors.As(refused, new(*api.Error)) {
			return refused
		}
	}
}

func (r *runner) warnOfDurable(list api.PoolList) {
	for _, p := range list.Pools {
		if !r.durable() && p.Durable && p.Share == r.share() && p.State != api.PoolWorking {
			r.observer.Warn(fmt.Sprintf("guaranteed jobs wait for the durable pool %s on node %s, which is %s; add --delivery to do them here, or end it with `weir sub rm %s`",
				p.Name, p.Node, p.State, p.Name))
			return
		}
	}
}

// advise leaves out that there is no publisher, since it is a pool's lot to wait.
func (r *runner) advise(v api.Verdict) {
	if v.Cause != "no-publisher" {
		r.observer.Verdict(v)
	}
}

package adapter

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/internal/httpevent"
)

type poller struct {
	*adapter
	node Node
	// published is the digest of the last body that the node took.
	published [sha256.Size]byte
}

func (p *poller) run(ctx context.Context) {
	var failures backoff
	for due := time.Now(); ctxtime.Sleep(ctx, time.Until(due)); {
		events, err := p.poll(ctx)
		// A poll that is missed is not made up for.
		due = due.Add(time.Since(due).Truncate(p.Every) + p.Every)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			failures = backoff{}
			p.worked(events)
		default:
			p.failed(err, excerptOf(err)...)
			if later := time.Now().Add(failures.after(err)); later.After(due) {
				due = later
			}
		}
	}
}

func (p *poller) poll(ctx context.Context) (events int, err error) {
	response, err := p.endpoint.call(ctx, http.MethodGet, nil, nil)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	most := httpevent.MaxBodyBytes(response.Header)
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(most)+1))
	digest := sha256.Sum256(body)
	switch {
	case err != nil:
		return 0, p.endpoint.unreachable(err)
	case len(body) > most:
		return 0, fmt.Errorf("%s answers with over %d bytes; poll a URL that gives less", p.endpoint.origin, most)
	case response.StatusCode == http.StatusNoContent, p.ChangesOnly && digest == p.published:
		return 0, nil
	}
	messages, err := httpevent.Read(response.Header, body)
	if err != nil {
		return 0, fmt.Errorf("the answer of %s is not published: %w", p.endpoint.origin, err)
	}
	accepted, err := p.node.Publish(ctx, gateway.Publication{User: p.User, Subject: p.Subject, Events: messages})
	if err != nil {
		return 0, fmt.Errorf("the node refuses the answer of %s: %w", p.endpoint.origin, err)
	}
	p.published = digest
	return accepted.Events, nil
}

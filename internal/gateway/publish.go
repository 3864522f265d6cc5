package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/httpevent"
)

var eventRoutes = []Route{
	{http.MethodPost, "/v1/events/{subject}", Users, publish},
	{http.MethodGet, "/v1/events/{subject}", Users, subscribe},
	{http.MethodPost, "/v1/requests/{subject}", Users, request},
}

// Publication is a user's events on one subject. If the node refuses one, it publishes none,
// unless its store fills up or it stops meanwhile.
type Publication struct {
	User, Subject string
	Events        []httpevent.Message
	// Reply is an inbox of the user's, which makes the one event a request.
	Reply string
	// Term is that of the login, if there was one. Once it has ended, nothing is published.
	Term context.Context
}

// Accepted says that the node has taken every event, and has the guaranteed ones on disk.
type Accepted struct {
	OK     bool `json:"ok"`
	Events int  `json:"events"`
	// Stored counts the guaranteed ones, and Duplicates those among them that the node had before.
	Stored     int `json:"stored"`
	Duplicates int `json:"duplicates"`
	// Owed is the fewest durable subscriptions that any of those is kept for.
	Owed int `json:"owed"`
}

func publish(c *Call) error {
	if c.R.URL.RawQuery != "" {
		return Refuse(api.CodeBadRequest, "publishing takes no parameters; give an attribute as a header, such as ce-priority: 9")
	}
	p, err := c.readPublication()
	if err != nil {
		return err
	}
	p.Term = c.term
	accepted, err := c.gateway.node.Publish(c.R.Context(), p)
	if err != nil {
		return err
	}
	c.gateway.tally.published.Add(uint64(accepted.Events))
	return Answer(c, http.StatusAccepted, accepted)
}

func (c *Call) readPublication() (Publication, error) {
	body, err := c.Body(httpevent.MaxBodyBytes(c.R.Header))
	if err != nil {
		return Publication{}, err
	}
	events, err := httpevent.Read(c.R.Header, body)
	switch {
	case errors.Is(err, httpevent.ErrFormat):
		err = withStatus(http.StatusUnsupportedMediaType, Refuse(api.CodeUnsupported, "%v", err))
	case errors.Is(err, httpevent.ErrTooLarge):
		err = tooLarge("%v", err)
	case err != nil:
		err = Refuse(api.CodeBadRequest, "%v", err)
	case len(events) > 1: // each has a copy of the headers
		err = c.hold(len(events) * len(events[0].Header))
	}
	return Publication{User: c.User, Subject: c.R.PathValue("subject"), Events: events}, err
}

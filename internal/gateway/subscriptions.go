package gateway

import (
	"net/http"

	"github.com/weir-mesh/weir/internal/api"
)

var subscriptionRoutes = []Route{
	{http.MethodGet, "/v1/subscriptions", Users, listSubscriptions},
	{http.MethodGet, "/v1/subscriptions/{name}", Users, explainSubscription},
	{http.MethodDelete, "/v1/subscriptions/{name}", Users, removeSubscription},
}

func listSubscriptions(c *Call) error { return Relay(c, api.SubjectSubList, nil) }

func explainSubscription(c *Call) error {
	given, err := c.Parameters("node")
	if err != nil {
		return err
	}
	return Relay(c, api.SubjectWhy, api.WhyRequest{Name: c.R.PathValue("name"), Node: given["node"]})
}

func removeSubscription(c *Call) error {
	given, err := c.Parameters("node")
	if err != nil {
		return err
	}
	return Relay(c, api.SubjectSubRemove, api.RemoveRequest{Name: c.R.PathValue("name"), Node: given["node"]})
}

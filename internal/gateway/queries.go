package gateway

import (
	"net/http"
	"net/url"
	"unicode/utf8"

	"github.com/weir-mesh/weir/internal/api"
)

var queryRoutes = []Route{
	{http.MethodGet, "/v1/queries", Users, listQueries},
	{http.MethodPost, "/v1/queries", Users, submitQueries},
	{http.MethodGet, "/v1/queries/{name}", Users, showQuery},
	{http.MethodPatch, "/v1/queries/{name}", Users, setQuery},
	{http.MethodDelete, "/v1/queries/{name}", Users, stopQuery},
}

func listQueries(c *Call) error { return Relay(c, api.SubjectQueryList, nil) }

func submitQueries(c *Call) error {
	text, err := c.Body(api.MaxDataBytes)
	if err != nil {
		return err
	}
	if !utf8.Valid(text) {
		return Refuse(api.CodeBadRequest, "the query is not UTF-8; save it as that")
	}
	request := api.QuerySubmitRequest{Queries: []api.QueryText{{File: "body", Text: string(text)}}}
	reply, err := Ask[api.QuerySubmitReply](c, api.SubjectQuerySubmit, request)
	if err != nil {
		return err
	}
	if len(reply.Queries) == 1 {
		c.W.Header().Set("Location", "/v1/queries/"+url.PathEscape(reply.Queries[0].Name))
	}
	return Answer(c, http.StatusCreated, reply)
}

func showQuery(c *Call) error {
	return Relay(c, api.SubjectQueryShow, api.QueryRequest{Name: c.R.PathValue("name")})
}

func setQuery(c *Call) error {
	changes, err := ReadJSON[struct {
		Set []string `json:"set"`
	}](c)
	if err != nil {
		return err
	}
	return Relay(c, api.SubjectQuerySet, api.QuerySetRequest{Name: c.R.PathValue("name"), Set: changes.Set})
}

func stopQuery(c *Call) error {
	return Relay(c, api.SubjectQueryStop, api.QueryRequest{Name: c.R.PathValue("name")})
}

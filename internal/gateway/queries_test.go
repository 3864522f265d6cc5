package gateway_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/broker"
)

const highQuery = `name: high
operators:
  level: {type: source, subject: plant.level}
  above: {type: filter, in: level, where: value > 80}
  out: {type: sink, in: above, subject: plant.high}
`

func TestQueriesAreManagedOverHTTP(t *testing.T) {
	s := start(t, broker.Config{})
	s.do("GET /v1/queries", "").is(http.StatusOK, `"queries":[]`)
	s.do("POST /v1/queries", strings.Replace(highQuery, "filter", "filtre", 1)).is(http.StatusBadRequest, "body:4")
	s.do("POST /v1/queries", "").is(http.StatusBadRequest)
	s.do("POST /v1/queries", strings.Repeat("\n", 1<<20)).is(http.StatusRequestEntityTooLarge)
	location := s.do("POST /v1/queries", highQuery).is(http.StatusCreated, `"name":"high"`).header.Get("Location")
	s.do("POST /v1/queries", strings.Replace(highQuery, "80", "70", 1)).is(http.StatusConflict)
	s.do("GET /v1/queries", "").is(http.StatusOK, `"name":"high"`)
	s.do("PATCH "+location, `{"sett":[]}`).is(http.StatusBadRequest, "sett")
	s.do("PATCH "+location, `{"set":["above.where=value == 90"]}`).is(http.StatusOK)
	s.do("GET "+location, "").is(http.StatusOK, `"type":"filter"`, "value == 90")
	s.do("DELETE "+location, "").is(http.StatusOK, `"state":"stopped"`)
	s.do("GET "+location, "").is(http.StatusNotFound)
}

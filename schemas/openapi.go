package schemas

import _ "embed" // for the document's text

//go:embed openapi.json
var openAPI string

// OpenAPI returns the OpenAPI document of a node's HTTP API.
func OpenAPI() string { return openAPI }

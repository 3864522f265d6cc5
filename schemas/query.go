package schemas

import _ "embed" // for the schema's text

//go:embed query.schema.json
var querySchema string

// QuerySchema returns the JSON Schema of a query, for editors. It gives the
// keys of each type of operator, and leaves values and the graph to operators.Parse.
func QuerySchema() string { return querySchema }

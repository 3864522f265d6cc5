// Package schemas defines the formats that nodes exchange and read.
package schemas

import _ "embed" // for the schema's text

//go:embed config.schema.json
var configSchema string

// ConfigSchema returns the JSON Schema of a node's configuration file.
func ConfigSchema() string { return configSchema }

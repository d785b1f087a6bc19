// Package api describes the admin API's REST form. Its messages and gRPC clients
// are in the package shingle/v1 beneath it.
package api

import _ "embed"

// OpenAPI is the OpenAPI document, as YAML.
//
//go:embed openapi.yaml
var OpenAPI string

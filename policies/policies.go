// Package policies embeds the built-in policy files.
package policies

import "embed"

// Files holds NAME.yaml for each built-in policy.
//
//go:embed *.yaml
var Files embed.FS

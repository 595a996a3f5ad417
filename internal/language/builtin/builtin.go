// Package builtin lists the languages.
package builtin

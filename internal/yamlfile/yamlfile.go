// Package yamlfile reads strict YAML for specs and policies. Every fault names
// its file, line, cause and fix.
//
// The first fault sticks: after it, accessors return zero values, so a caller
// reads a whole document and checks Err once.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"syscall"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/fault"
)

const (
	// MaxSize bounds a file, in bytes.
	MaxSize = 1 << 20
	// maxVisits bounds the nodes read, since aliases can multiply a small file.
	maxVisits = 1 << 20
)

type document struct {
	file   string
	err    error
	visits int
}

// Read returns the bytes of a regular file or a pipe of at most MaxSize.
func Read(path string) ([]byte, error) {
	// O_NONBLOCK keeps a FIFO with no writer from hanging the open.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fault.Usage("check the path and its permissions", "%w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, fault.Usage("name a YAML file", "%w", err)
	}
	if len(data) > MaxSize {
		return nil, fault.Usage("check that this is the file you meant", "%s: larger than the limit of 1 MiB", path)
	}
	return data, nil
}

var syntaxError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

// Parse returns the root of the one document in data. file names it in faults.
func Parse(file string, data []byte) (Node, error) {
	if !bytes.HasPrefix(data, []byte("\xff\xfe")) && !bytes.HasPrefix(data, []byte("\xfe\xff")) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD")) // a Latin-1 comment is no reason to refuse
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root, extra yaml.Node
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return Node{}, fault.Usage("`kbench init` writes a working spec, and `kbench policy show default` prints a policy",
			"%s:1: the file is empty", file)
	}
	if err == nil {
		err = decoder.Decode(&extra)
		if errors.Is(err, io.EOF) || err == nil && extra.Content[0].Tag == "!!null" {
			top := (&document{file: file}).wrap(root.Content[0], "")
			top.checkExpansion()
			return top, top.Err()
		}
	}
	if err == nil {
		return Node{}, fault.Usage("keep one document per file", "%s:%d: a second YAML document starts here", file, extra.Line)
	}
	line, cause := "1", err.Error()
	if m := syntaxError.FindStringSubmatch(cause); m != nil {
		cause = m[2]
		if m[1] != "" {
			line = m[1]
		}
	}
	hint := "indent with spaces, close every bracket, and quote a value that starts with * or holds a colon"
	if bytes.Contains(data, []byte("```")) {
		hint = "remove the Markdown fence (```) and any prose around it"
	} else if bytes.ContainsRune(data, '\u00a0') {
		hint = "the file has no-break spaces, as text copied from a web page does; replace them with plain ones"
	}
	return Node{}, fault.Usage(hint, "%s:%s: invalid YAML: %s", file, line, cause)
}

func (d *document) wrap(n *yaml.Node, path string) Node {
	line := n.Line
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	node := Node{doc: d, raw: n, path: path, line: line}
	d.visits++
	if d.visits > maxVisits {
		node.Failf("write the values out instead of nesting aliases", "aliases expand to more than %d values", maxVisits)
	}
	return node
}

// Node is a value in a document, or the absence of one.
type Node struct {
	doc  *document
	raw  *yaml.Node // nil if absent
	path string
	line int
}

// Err returns the document's first fault.
func (n Node) Err() error { return n.doc.err }

// Where returns "file:line".
func (n Node) Where() string { return fmt.Sprintf("%s:%d", n.doc.file, n.line) }

// Failf records a fault at n, unless there is one already.
func (n Node) Failf(hint, format string, args ...any) {
	if n.doc.err != nil {
		return
	}
	where := n.Where()
	if n.path != "" {
		where += ": " + n.path
	}
	n.doc.err = fault.Usage(hint, "%s: %s", where, fmt.Sprintf(format, args...))
}

// Present reports whether n was written, and the document is sound so far.
func (n Node) Present() bool { return n.raw != nil && n.doc.err == nil }

// IsMap reports whether n is a mapping.
func (n Node) IsMap() bool { return n.Present() && n.raw.Kind == yaml.MappingNode }

// IsList reports whether n is a sequence.
func (n Node) IsList() bool { return n.Present() && n.raw.Kind == yaml.SequenceNode }

// Quoted reports whether n is a scalar written in quotes.
func (n Node) Quoted() bool {
	return n.Present() && n.raw.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
}

func (n Node) isNull() bool { return n.Present() && n.raw.Tag == "!!null" }

package intake

import (
	"encoding/json"
	"strings"

	"github.com/kbench-dev/kbench/internal/api"
)

// rename pairs a path on this host with what the caller calls it.
type rename struct{ here, theirs string }

// names puts a caller's own names back into what is said about its files. Earlier pairs come first.
type names []rename

func (n *names) add(more ...rename) { *n = append(*n, more...) }

// replacer takes both sides of each pair as they are after encode.
func (n names) replacer(encode func(string) string) *strings.Replacer {
	var pairs []string
	for _, pair := range n {
		pairs = append(pairs, encode(pair.here), encode(pair.theirs))
	}
	return strings.NewReplacer(pairs...)
}

// error keeps all that the wire does of err.
func (n names) error(err error) error {
	if err == nil {
		return nil
	}
	plain, e := n.replacer(func(text string) string { return text }), api.ErrorOf(err)
	e.Message, e.Hint = plain.Replace(e.Message), plain.Replace(e.Hint)
	return e.Err()
}

// outcome works on the JSON, so that it covers each field that a record will ever have. The result shares
// nothing with the problem that made it.
func (n names) outcome(o api.Outcome) (renamed api.Outcome, err error) {
	encoded, err := json.Marshal(o)
	if err != nil {
		return renamed, err
	}
	text := n.replacer(func(text string) string {
		quoted, _ := json.Marshal(text) // any string can be encoded
		return string(quoted[1 : len(quoted)-1])
	}).Replace(string(encoded))
	if err := json.Unmarshal([]byte(text), &renamed); err != nil {
		return api.Outcome{}, err
	}
	if o.Run != nil {
		renamed.Run.Policy = o.Run.Policy // the owner's, whose fields would otherwise lose their order
	}
	return renamed, nil
}

package verifier

import (
	"bytes"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// poisons fill what a call must write, and what it must leave alone. With only one of them,
// code that reads its output before writing it could pass.
var poisons = tensor.Poisons

// fill copies what it has filled so far, in pieces that stay in the cache.
func fill(memory []byte, value byte) {
	if len(memory) == 0 {
		return
	}
	memory[0] = value
	for done := 1; done < len(memory); {
		done += copy(memory[done:], memory[:min(done, 16<<10)])
	}
}

func isFilled(memory []byte, value byte) bool {
	return bytes.Count(memory, []byte{value}) == len(memory)
}

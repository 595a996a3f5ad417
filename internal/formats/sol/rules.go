package sol

import (
	"regexp"
	"slices"
	"strings"
)

// rule is a way to draw a random input. python/kbench_inputs.py has the same names.
type rule string

// The rules whose names are needed here.
const (
	plain      rule = "plain"
	ones       rule = "ones"
	zeros      rule = "zeros"
	causalMask rule = "causal_mask"
)

// isFixed reports whether the rule gives the same tensor every time.
func (r rule) isFixed() bool { return r == ones || r == zeros || r == causalMask }

// namedRules are SOL-ExecBench's, of which the first that matches an input's name applies. One with
// a condition on the shape or the description, which is in lower case, must meet that too.
var namedRules = []struct {
	rule  rule
	name  *regexp.Regexp
	suits func(shape []int64, description string) bool
}{
	{ones, regexp.MustCompile(`norm\d*_weight$`), nil},
	{zeros, regexp.MustCompile(`norm\d*_bias$`), nil},
	{causalMask, regexp.MustCompile(`^(attention|causal)_mask$`), func(shape []int64, _ string) bool { return isSquare(shape) }},
	{causalMask, anyName, func(shape []int64, description string) bool {
		return isSquare(shape) && strings.Contains(description, "attention mask") && strings.Contains(description, "causal")
	}},
	{"binary_mask", regexp.MustCompile(`^(x|text|aspect_ratio|drop|attention)_mask$`), nil},
	{"binary_mask", regexp.MustCompile(`_mask$`), func(_ []int64, description string) bool {
		phrases := []string{"binary", "{0, 1}", "0 or 1", "1.0 for valid", "0.0 for masked"}
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(description, phrase) })
	}},
	{"cos", regexp.MustCompile(`^(cos|cos_cached|rope_cos)$`), nil},
	{"sin", regexp.MustCompile(`^(sin|sin_cached|rope_sin)$`), nil},
	{"positive", regexp.MustCompile(`(^|_)(rstd|std|var)\d*$|^variance\d*$|_variance$`), nil},
	{"decay", regexp.MustCompile(`^A$`), nil},
	{"log_decay", regexp.MustCompile(`^A_log$`), nil},
	{"summed_decay", regexp.MustCompile(`^A_cumsum$`), nil},
	{"gate", regexp.MustCompile(`^g$`), nil},
	{"softmax", regexp.MustCompile(`^(attn|attention|routing)_weights$`), nil},
	{"softmax", anyName, func(_ []int64, description string) bool {
		return strings.Contains(description, "softmax") && strings.Contains(description, "output")
	}},
	{"weight", regexp.MustCompile(`(^weight|_weights?|_projs?|_weight_matrix)\d*$`), func(shape []int64, _ string) bool { return len(shape) >= 2 }},
}

var anyName = regexp.MustCompile(``)

func isSquare(shape []int64) bool {
	return len(shape) >= 2 && shape[len(shape)-1] == shape[len(shape)-2]
}

// ruleFor takes an input that is random.
func (w workload) ruleFor(input operand) rule {
	if w.dialect != solExecBench || input.Shape == nil || !input.isOrdinaryFloat() {
		return plain
	}
	for _, r := range namedRules {
		if r.name.MatchString(input.Name) && (r.suits == nil || r.suits(w.sizes.shapeOf(input), strings.ToLower(input.description))) {
			return r.rule
		}
	}
	return plain
}

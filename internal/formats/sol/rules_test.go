package sol

import (
	"strings"
	"testing"
)

func TestInputsAreShapedByName(t *testing.T) {
	code, err := python.ReadFile("python/kbench_inputs.py")
	if err != nil {
		t.Fatal(err)
	}
	w := workload{}
	square, wide, row := []string{"4", "4"}, []string{"4", "8"}, []string{"4"}
	for _, c := range []struct {
		names, description string
		shape              []string
		want               rule
	}{
		{"norm_weight q_norm_weight input_layernorm_weight norm2_weight", "", wide, ones},
		{"norm_bias norm1_bias", "", row, zeros},
		{"attention_mask causal_mask", "", square, causalMask},
		{"m", "The causal Attention Mask", square, causalMask},
		{"attention_mask x_mask drop_mask", "", wide, "binary_mask"},
		{"pad_mask", "1.0 for valid tokens", row, "binary_mask"},
		{"rope_cos", "", row, "cos"}, {"sin_cached", "", row, "sin"},
		{"rstd std2 running_var x_variance variance1", "", row, "positive"},
		{"A", "", wide, "decay"}, {"A_log", "", row, "log_decay"}, {"A_cumsum", "", row, "summed_decay"}, {"g", "", row, "gate"},
		{"routing_weights", "", wide, "softmax"}, {"p", "Output of a softmax", row, "softmax"},
		{"weight weight2 o_proj_weight up_proj gate_projs fc_weights1", "", wide, "weight"},
		{"weight causal_mask pad_mask x_variance1 avar cosine", "", row, plain},
		{"norm_weight", "", nil, plain},
	} {
		for name := range strings.FieldsSeq(c.names) {
			if got := w.ruleFor(operand{name, c.shape, "bfloat16", c.description}); got != c.want {
				t.Errorf("%s%v: got %s, want %s", name, c.shape, got, c.want)
			}
		}
		if !strings.Contains(string(code), `"`+string(c.want)+`": `) {
			t.Errorf("kbench_inputs.py lacks the rule %s", c.want)
		}
	}
	if w.ruleFor(operand{"norm_weight", row, "float8_e5m2", ""}) != plain || (workload{dialect: flashInferBench}).ruleFor(operand{"g", row, "float32", ""}) != plain {
		t.Error("the rules are for SOL-ExecBench's ordinary floats alone")
	}
}

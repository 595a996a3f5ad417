package spec_test

import (
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

func withArgs(args string) string {
	return "version: 1\nlanguage: c\nreference: reference.c\nentry: k\ncases: [{n: 4}]\nargs: [" + args + ", {name: y, out: int8, shape: [n]}]\n"
}

func expectUsage(t *testing.T, text, phrase string) {
	t.Helper()
	if _, err := spec.Parse(specPath(t), []byte(text), builtin.Languages); !fault.IsUsage(err) || !strings.Contains(fault.Describe(err), phrase) {
		t.Errorf("got %v, want %q, for:\n%s", err, phrase, text)
	}
}

func TestNarrowAndComplexArguments(t *testing.T) {
	b := mustParse(t, withArgs("{name: z, in: complex128, shape: [n]}, {name: p, in: float4_e2m1fn_x2, shape: [n]}, "+
		"{name: s, scalar: float8_e4m3fn, value: -1.5}")).Problem.Cases[0].Bindings
	if b[0].Bytes != 64 || b[0].Fill.Kind != tensor.Normal || b[1].Fill != (tensor.Fill{Kind: tensor.Integers, Span: 255}) || b[2].Bits != 0xbc {
		t.Errorf("%+v", b)
	}
	expectUsage(t, withArgs("{name: s, scalar: complex64, value: 1}"), "two scalars of float32")
	expectUsage(t, withArgs("{name: s, scalar: float8_e4m3fn, value: 500}"), "500 does not fit in float8_e4m3fn")
	expectUsage(t, withArgs("{name: z, in: complex64, shape: [n], fill: {uniform: [0, 1e39]}}"), "does not fit in complex64")
	expectUsage(t, withArgs("{name: p, in: float4_e2m1fn_x2, shape: [n], fill: {normal: [0, 1]}}"), "needs a range of integers")
}

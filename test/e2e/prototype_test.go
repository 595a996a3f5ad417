package e2e

import "testing"

func TestArgsMustFitTheReferenceAndALeftoverMainIsPruned(t *testing.T) {
	untimed(t)
	const (
		spec   = "version: 1\nlanguage: c\nreference: reference.c\nentry: k\ncases: [{n: 4}]\n"
		args   = "args: [{name: y, out: float32, shape: [1]}, {name: n, scalar: "
		kernel = "void k(float *y, float n) { *y = n; }\n"
	)
	p := newProject(t, files{
		"kbench.yaml": spec + args + "float32}]\n",
		"wrong.yaml":  spec + args + "float64}]\nbuild: {command: 'cc -shared -fPIC $KBENCH_SOURCE -o $KBENCH_OUTPUT'}\n",
		"reference.c": kernel,
		"leftover.c":  kernel + "void start_timer(void);\nint main(void) { start_timer(); }\n",
	})
	lacks(t, "stderr", p.run(0, "build", ".", "leftover.c").Stderr, "not checked")
	contains(t, "stderr", p.run(2, "build", "wrong.yaml", "leftover.c").Stderr, "wrong.yaml:6", "`double`", "`float n`", "scalar: float32")
}

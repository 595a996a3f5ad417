package python

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
)

const (
	headersDir = "/kbench-headers"
	// wantedHeader is in the output of a build that stopped to ask for a header. It holds compiler flags.
	wantedHeader = "wanted-header"
	plugin       = "instantiate.cpp"
)

// addPrecompiledHeader lets a candidate's build use a precompiled torch/extension.h, made with its own flags.
func addPrecompiledHeader(r *language.Recipe, python string) {
	r.AddSupport(runner, plugin)
	r.Prerequisite = &language.Prerequisite{
		Inputs: r.Includes + string(r.Support["header.py"].Data) + string(r.Support[plugin].Data),
		Dir:    headersDir, RequestFile: wantedHeader, Bytes: 3 << 30,
		Env: headerEnv, Name: headerName,
		Command: func(flags string) []string { return headerCommand(python, flags) },
		Making:  "precompiling torch's header for the flags %q, which is done once",
		Lacking: "extensions compile without a precompiled header",
	}
}

func headerEnv(family string, mayAsk bool) []string {
	env := []string{"KBENCH_HEADERS=" + path.Join(headersDir, family+"-")}
	if mayAsk {
		env = append(env, "KBENCH_WANTED_HEADER="+path.Join(problem.OutDir, wantedHeader))
	}
	return env
}

func headerName(family, flags string) string {
	return fmt.Sprintf("%s-%.8x", family, sha256.Sum256([]byte(flags)))
}

// plainFlag matches flags that name no file and run no program. Other candidates will
// compile in whatever the header holds, so nothing else may reach the task that makes it.
var plainFlag = regexp.MustCompile(`^-(O[0-3sg]?|Ofast|g[0-3]?|pthread|DNDEBUG|std=(c|gnu)\+\+\w\w|m[a-z0-9-]+(\.\d)?|m(arch|tune|cpu|prefer-vector-width)=[\w.+-]+|` +
	`f(no-)?(PIC|fast-math|openmp|openmp-simd|unroll-loops|tree-vectorize|math-errno|trapping-math|finite-math-only|` +
	`unsafe-math-optimizations|strict-aliasing|omit-frame-pointer|inline-functions|fp-contract=[a-z]+))$`)

// headerCommand returns nil unless it is safe to make a header with these flags.
func headerCommand(python, flags string) []string {
	words := strings.Fields(flags)
	unsafe := func(flag string) bool { return !plainFlag.MatchString(flag) }
	if len(flags) > 256 || flags != strings.Join(words, " ") || slices.ContainsFunc(words, unsafe) {
		return nil
	}
	return append([]string{python, path.Join(language.SupportDir, "header.py"), problem.OutDir}, words...)
}

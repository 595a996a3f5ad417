package language

import (
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// WantedHeader is in the artifact of a build that stopped to ask for a precompiled
// header. It holds compiler flags, and is untrusted.
const WantedHeader = "wanted-header"

const (
	headersDir = "/kbench-headers"
	plugin     = "instantiate.cpp"
)

// plainFlag matches flags that name no file and run no program. Other candidates will
// compile in whatever the header holds, so nothing else may reach the task that makes it.
var plainFlag = regexp.MustCompile(`^-(O[0-3sg]?|Ofast|g[0-3]?|pthread|DNDEBUG|std=(c|gnu)\+\+\w\w|m[a-z0-9-]+(\.\d)?|m(arch|tune|cpu|prefer-vector-width)=[\w.+-]+|` +
	`f(no-)?(PIC|fast-math|openmp|openmp-simd|unroll-loops|tree-vectorize|math-errno|trapping-math|finite-math-only|` +
	`unsafe-math-optimizations|strict-aliasing|omit-frame-pointer|inline-functions|fp-contract=[a-z]+))$`)

// HeaderName returns the name that a build looks for, among a family of headers.
func HeaderName(family, flags string) string {
	return fmt.Sprintf("%s-%.8x", family, sha256.Sum256([]byte(flags)))
}

// HeaderInputs returns what decides a header, besides the toolchain and the flags.
func (b *Builder) HeaderInputs() string {
	return b.Includes + string(b.base.Support["header.py"].Data) + string(b.base.Support[plugin].Data)
}

// HeaderRecipe returns the build of a header, if it is safe to make one with these flags.
func (b *Builder) HeaderRecipe(flags string) (Recipe, bool) {
	r, words := b.base, strings.Fields(flags)
	r.Args = append([]string{b.Compiler, path.Join(SupportDir, "header.py"), problem.OutDir}, words...)
	return r, len(flags) <= 256 && flags == strings.Join(words, " ") &&
		!slices.ContainsFunc(words, func(flag string) bool { return !plainFlag.MatchString(flag) })
}

// WithHeaders lets a build use a family of the headers in dir, and perhaps ask for another.
func (r Recipe) WithHeaders(dir, family string, mayAsk bool) Recipe {
	r.Mounts = append(slices.Clip(r.Mounts), sandbox.ReadOnly(dir, headersDir))
	r.Env = append(slices.Clip(r.Env), "KBENCH_HEADERS="+path.Join(headersDir, family+"-"))
	if mayAsk {
		r.Env = append(r.Env, "KBENCH_WANTED_HEADER="+path.Join(problem.OutDir, WantedHeader))
	}
	return r
}

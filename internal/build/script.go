package build

import (
	"maps"
	"path"
	"slices"

	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
)

// longestArgument is the most that Linux passes to a program as one argument.
const longestArgument = 128<<10 - 1

// withScriptInFile has the shell read its script from a file if it is too long to be
// an argument, as when it names a thousand of a candidate's files.
func withScriptInFile(task environment.Build) environment.Build {
	const name = "kbench-build.sh"
	if len(task.Args) == 0 {
		return task
	}
	script := task.Args[len(task.Args)-1]
	if len(script) <= longestArgument || !slices.Equal(task.Args, language.InShell(script)) {
		return task
	}
	support := files.Set{name: {Data: []byte(script)}}
	maps.Copy(support, task.Support)
	task.Support, task.Args = support, []string{task.Args[0], path.Join(task.SupportDir, name)}
	return task
}

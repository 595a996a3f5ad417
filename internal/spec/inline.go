package spec

import (
	"path"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// parseInline reads a reference whose files are written in the spec.
func (s *Spec) parseInline(fields yamlfile.Map) {
	if fields.Get("path").Present() {
		fields.Get("path").Failf("keep one of them", "`files` is the reference already")
	}
	if s.Language.Syntax().ReferenceRun { // its commands call the reference by its file's name
		fields.Get("files").Failf("use `path`", "does not apply to `language: %s`", s.Language.Syntax().Name)
	}
	s.Reference, s.ReferenceFiles = s.Path, files.Set{}
	m := fields.Get("files").Map()
	for _, name := range m.Keys {
		if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." {
			m.Get(name).Failf("write a name such as "+s.Source, "is not the plain name of a file inside the reference's folder")
		}
		for dir := path.Dir(name); dir != "." && dir != "/"; dir = path.Dir(dir) {
			if m.Get(dir).Present() {
				m.Get(name).Failf("rename one of them", "%q is a file, and cannot be a folder too", dir)
			}
		}
		s.ReferenceFiles[name] = files.File{Data: []byte(m.Get(name).Text(""))}
	}
	m.Need(s.Source, "TEXT")
}

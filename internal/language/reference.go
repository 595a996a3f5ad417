package language

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/spec"
)

// ReadReference reads the reference as a candidate of that layout is read, except that it may be a link.
func ReadReference(s *spec.Spec, layout candidate.Layout) (candidate.Source, error) {
	if s.ReferenceFiles != nil {
		// Main differs from Path, as for a folder, so nothing beside the spec is added.
		return candidate.Source{Path: s.Reference, Main: s.Source, Files: maps.Clone(s.ReferenceFiles), SHA256: s.ReferenceFiles.Hash()}, nil
	}
	real, err := filepath.EvalSymlinks(s.Reference)
	if err != nil {
		return candidate.Source{}, unusableReference(s, err)
	}
	source, err := layout.Read(real)
	if err != nil {
		return source, unusableReference(s, err)
	}
	return source, nil
}

// WithHeadersBeside adds the headers in the folder of a reference that is a single file.
func WithHeadersBeside(s *spec.Spec, reference candidate.Source) (candidate.Source, error) {
	if reference.Main != reference.Path {
		return reference, nil
	}
	all, err := readHeaders(filepath.Dir(reference.Path), false, nil)
	if err != nil {
		return reference, unusableReference(s, err)
	}
	all[s.Source] = reference.Files[s.Source]
	reference.Files, reference.Main = all, s.Reference
	return reference, nil
}

func unusableReference(s *spec.Spec, cause error) error {
	return fault.Usage("point `reference` at working source code", "%s: cannot use the reference %q: %w", s.Path, s.Reference, cause)
}

const maxSpecFolder = 256 << 20

// ReadSpecFolder copies the spec's folder for its trusted commands. It leaves out
// links, hidden entries and the folders in skip.
func ReadSpecFolder(s *spec.Spec, skip []string) (files.Set, error) {
	dir, err := filepath.EvalSymlinks(filepath.Dir(s.Path))
	var set files.Set
	if err == nil {
		skipped := statAll(skip)
		reader := files.Reader{MaxBytes: maxSpecFolder, MaxEntries: maxHeaders, Skip: func(name string, isDir bool) bool {
			info, err := os.Lstat(filepath.Join(dir, name))
			return err != nil || strings.HasPrefix(path.Base(name), ".") || !isDir && !info.Mode().IsRegular() || isDir && skipped.has(info)
		}}
		set, err = reader.Tree(dir)
	}
	if err != nil {
		return nil, fault.Usage("keep the spec and its scripts in a folder of their own", "cannot copy the folder of %s: %w", s.Path, err)
	}
	return set, nil
}

package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Labels of the records that kbench makes.
const (
	sourceLabel = "dev.kbench.source" // the path of an archive, or of the spec of a setup
	stampLabel  = "dev.kbench.stamp"  // changes when that archive does
)

const (
	archiveNames = ownNames + "archive:"
	archiveHint  = "make one with `docker save` or `nerdctl save`, or tar an OCI layout"
)

// getArchive imports an archive unless it is unchanged since the last time. The
// names in it are ignored, so that using one never moves a tag.
func (s *Store) getArchive(ctx context.Context, path string) (*Image, error) {
	f, stamp, err := openArchive(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	name := fmt.Sprintf("%s%.12x", archiveNames, sha256.Sum256([]byte(path)))
	ctx, held, err := s.lock(ctx, name, "importing "+path)
	if err != nil {
		return nil, err
	}
	defer held.Release()
	if record, err := s.client.ImageService().Get(ctx, name); err == nil && record.Labels[stampLabel] == stamp {
		return s.unpack(ctx, record, path)
	}
	found, err := s.read(ctx, f)
	if err == nil {
		err = onlyOne(path, found)
	}
	if err != nil {
		return nil, err
	}
	return s.adopt(ctx, images.Image{Name: name, Target: found[0], Labels: map[string]string{sourceLabel: path, stampLabel: stamp}}, path)
}

// adopt records an image once it has unpacked, so that a bad one replaces nothing.
func (s *Store) adopt(ctx context.Context, record images.Image, name string) (*Image, error) {
	image, err := s.unpack(ctx, record, name)
	if err == nil {
		_, err = s.put(ctx, record)
	}
	return image, err
}

// Import stores the images of an archive under the names that it gives them, or its
// one image under name if that is not "".
func (s *Store) Import(ctx context.Context, path, name string) (imported []*Image, err error) {
	f, _, err := openArchive(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if ctx, err = s.session.Hold(ctx); err != nil {
		return nil, err
	}
	found, err := s.read(ctx, f)
	if err == nil && name != "" {
		found, err = found[:1], onlyOne(path, found)
	}
	if err != nil {
		return nil, err
	}
	records := make([]images.Image, len(found))
	for i, target := range found {
		given := cmp.Or(name, nameOf(target))
		if given == "" {
			return nil, fault.Usage("give it one: `kbench image import FILE NAME`", "an image in %q has no name", path)
		}
		ref, err := parseName(given)
		if err != nil {
			return nil, err
		}
		if _, pinned, _ := strings.Cut(ref.String(), "@"); pinned != "" && pinned != target.Digest.String() {
			return nil, fault.Usage("name it by a tag", "%q cannot name an image whose digest is %s", given, target.Digest)
		}
		records[i] = images.Image{Name: ref.String(), Target: target}
	}
	for _, record := range records {
		image, err := s.adopt(ctx, record, record.Name)
		if err != nil {
			return imported, err
		}
		imported = append(imported, image)
	}
	return imported, nil
}

// nameOf passes over the bare tag that an OCI layout may have instead of a name.
func nameOf(target ocispec.Descriptor) string {
	if name := target.Annotations[ocispec.AnnotationRefName]; strings.ContainsAny(name, "/:") {
		return cmp.Or(target.Annotations[images.AnnotationImageName], name)
	}
	return target.Annotations[images.AnnotationImageName]
}

func onlyOne(path string, found []ocispec.Descriptor) error {
	if slices.ContainsFunc(found, func(other ocispec.Descriptor) bool { return other.Digest != found[0].Digest }) {
		return fault.Usage("run `kbench image import` on it with no name, then use one of the names that it prints", "%q holds several images", path)
	}
	return nil
}

func openArchive(path string) (*os.File, string, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang it
	if err != nil {
		return nil, "", fault.Usage("check the path", "cannot read the image archive: %w", err)
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, "", errors.Join(fault.Usage(archiveHint, "the image archive %q is not a regular file", path), f.Close())
	}
	stat := info.Sys().(*syscall.Stat_t)
	return f, fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Ctim), nil
}

// read stores an archive's content, and returns its images for this machine: at least one.
func (s *Store) read(ctx context.Context, f *os.File) ([]ocispec.Descriptor, error) {
	s.status("importing %s", f.Name())
	store, here := s.client.ContentStore(), platforms.Default()
	index, err := readIndex(ctx, store, f)
	found := slices.DeleteFunc(index.Manifests, func(target ocispec.Descriptor) bool {
		return target.Platform != nil && !here.Match(*target.Platform)
	})
	if err == nil && len(found) > 0 {
		err = images.Walk(ctx, parts(store), found...)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && strings.Contains(err.Error(), syscall.ENOSPC.Error()):
		return nil, fault.Host("make room with `kbench image rm`, or use --state-dir", "cannot import %q: %w", f.Name(), err)
	case err != nil && !isOtherPlatform(err):
		return nil, fault.Usage(archiveHint, "%q is not a whole OCI or Docker archive: %w", f.Name(), err)
	case err != nil || len(found) == 0:
		return nil, otherPlatform(f.Name())
	}
	return found, nil
}

func readIndex(ctx context.Context, store content.Store, f *os.File) (index ocispec.Index, err error) {
	plain, err := compression.DecompressStream(f)
	if err != nil {
		return index, err
	}
	defer plain.Close()
	top, err := archive.ImportIndex(ctx, store, plain)
	if err != nil {
		return index, err
	}
	text, err := content.ReadBlob(ctx, store, top)
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	return index, err
}

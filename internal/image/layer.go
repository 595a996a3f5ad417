package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// layer maps each path in an image to the host file with its content. A path
// that ends in a slash is a directory.
type layer map[string]string

// names lists the paths in order, with their parent directories.
func (l layer) names() []string {
	all := map[string]bool{}
	for name := range l {
		all[name] = true
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			all[dir+"/"] = true
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// write produces a tar archive that depends on names and contents alone.
func (l layer) write(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range l.names() {
		header := &tar.Header{Name: name[1:], Typeflag: tar.TypeDir, Mode: 0o555, ModTime: time.Unix(0, 0)}
		var err error
		if strings.HasSuffix(name, "/") {
			err = archive.WriteHeader(header)
		} else {
			err = copyFile(archive, header, l[name])
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}

func copyFile(archive *tar.Writer, header *tar.Header, source string) error {
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	header.Typeflag, header.Size = tar.TypeReg, info.Size()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(archive, f)
	return err
}

// store writes an image of this one layer and returns its manifest.
func (l layer) store(ctx context.Context, store content.Store) (ocispec.Descriptor, error) {
	// Writing the archive twice keeps it out of memory.
	blob := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer}
	digester := digest.SHA256.Digester()
	archive := l.open()
	size, err := io.Copy(digester.Hash(), archive)
	if err != nil {
		return blob, err
	}
	blob.Digest, blob.Size = digester.Digest(), size
	archive = l.open()
	defer archive.Close()
	if err := content.WriteBlob(ctx, store, blob.Digest.String(), archive, blob); err != nil {
		return blob, err
	}
	config, err := storeJSON(ctx, store, ocispec.MediaTypeImageConfig, nil, ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: runtime.GOARCH},
		RootFS:   ocispec.RootFS{Type: "layers", DiffIDs: []digest.Digest{blob.Digest}},
	})
	if err != nil {
		return config, err
	}
	references := map[string]string{
		"containerd.io/gc.ref.content.config": config.Digest.String(),
		"containerd.io/gc.ref.content.l.0":    blob.Digest.String(),
	}
	return storeJSON(ctx, store, ocispec.MediaTypeImageManifest, references, ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: config, Layers: []ocispec.Descriptor{blob},
	})
}

func (l layer) open() io.ReadCloser {
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(l.write(w)) }()
	return r
}

func storeJSON(ctx context.Context, store content.Store, mediaType string, labels map[string]string, v any) (ocispec.Descriptor, error) {
	data, err := json.Marshal(v)
	blob := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	if err != nil {
		return blob, err
	}
	return blob, content.WriteBlob(ctx, store, blob.Digest.String(), bytes.NewReader(data), blob, content.WithLabels(labels))
}

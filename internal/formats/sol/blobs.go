package sol

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats/draft"
)

// A blob is a safetensors file, from which a workload takes inputs that stay fixed.

// maxBlobBytes bounds all the blobs of a run. Their tensors must fit in the reference's artifact.
const maxBlobBytes = 192 << 20

const lfsPointer = "version https://git-lfs.github.com/spec/"

// tensorFile returns the name of a blob's tensor among the reference's files.
func (g given) tensorFile() string {
	return fmt.Sprintf("tensors/%.8x.bin", sha256.Sum256(jsonOf([]string{path.Clean(g.Path), g.Key})))
}

// blobReader reads each blob once.
type blobReader struct {
	folders []draft.Folder
	read    files.Set // by the path that a workload gives
	bytes   int64
}

// tensor returns the raw elements of an input.
func (b *blobReader) tensor(w workload, input operand) ([]byte, error) {
	g := w.Inputs[input.Name]
	where := fmt.Sprintf("%s: inputs.%s", w.where, input.Name)
	blob, err := b.file(path.Clean(g.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Usage("download the suite's blobs into that folder, or set FLASHINFER_TRACE_DIR to the one that has them",
			"%s: %q is not in %q", where, g.Path, string(b.folders[0]))
	case errors.Is(err, errTooManyBlobs):
		return nil, fault.Usage("judge fewer workloads at a time, with --cases", "%s: %w", where, err)
	case err != nil:
		return nil, fault.Usage("copy the file into the suite's folder, and give its path from there", "%s: %w", where, err)
	case bytes.HasPrefix(blob, []byte(lfsPointer)):
		return nil, fault.Usage("fetch that with `git lfs pull`", "%s: %q is a Git LFS pointer, and not the data", where, g.Path)
	}
	data, err := tensorIn(blob, g.Key, input, w.sizes)
	if err != nil {
		return nil, fault.Usage("check that the blob is whole, and belongs to this workload", "%s: %q: %w", where, g.Path, err)
	}
	return data, nil
}

var errTooManyBlobs = fmt.Errorf("the blobs are larger than the limit of %d MiB", maxBlobBytes>>20)

// file looks in each folder. SOL-ExecBench writes paths from a folder above the suite's, so their first parts may be left out.
func (b *blobReader) file(name string) ([]byte, error) {
	if known, ok := b.read[name]; ok {
		return known.Data, nil
	}
	if !filepath.IsLocal(name) {
		return nil, fmt.Errorf("the path %q leaves the suite's folder", name)
	}
	for _, folder := range b.folders {
		for rest, more := name, true; more; _, rest, more = strings.Cut(rest, "/") {
			file, size, err := folder.Open(rest)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return nil, err
			}
			defer file.Close()
			if b.bytes += size; b.bytes > maxBlobBytes {
				return nil, errTooManyBlobs
			}
			b.read[name] = files.File{Data: make([]byte, size)}
			_, err = io.ReadFull(file, b.read[name].Data)
			return b.read[name].Data, err
		}
	}
	return nil, fs.ErrNotExist
}

// tensorIn reads the format: eight bytes for the length of a header in JSON, the header, and then the data that it indexes.
func tensorIn(blob []byte, key string, input operand, sizes sizes) ([]byte, error) {
	var header map[string]json.RawMessage
	if len(blob) < 8 || binary.LittleEndian.Uint64(blob) > uint64(len(blob)-8) {
		return nil, errors.New("it is not a safetensors file")
	}
	start := 8 + binary.LittleEndian.Uint64(blob)
	if err := decode(blob[8:start], &header); err != nil {
		return nil, fmt.Errorf("it is not a safetensors file: %w", err)
	}
	if header[key] == nil {
		return nil, fmt.Errorf("it has no tensor %q", key)
	}
	var stored struct {
		Type    string   `json:"dtype"`
		Shape   []int64  `json:"shape"`
		Offsets [2]int64 `json:"data_offsets"`
	}
	if err := decode(header[key], &stored); err != nil {
		return nil, fmt.Errorf("the tensor %q: %w", key, err)
	}
	if last := len(stored.Shape) - 1; stored.Type == elementTypes[packedFloat4].stored && last >= 0 {
		stored.Shape[last] /= 2 // the file counts values, and torch counts pairs
	}
	data, from, to := blob[start:], stored.Offsets[0], stored.Offsets[1]
	switch shape := sizes.shapeOf(input); {
	case stored.Type != elementTypes[input.Type].stored:
		return nil, fmt.Errorf("the tensor %q is of type %.20q, and the definition says %s", key, stored.Type, input.Type)
	case !slices.Equal(stored.Shape, shape):
		return nil, fmt.Errorf("the tensor %q has the shape %v, and the axes give %v", key, stored.Shape, shape)
	case from < 0 || to < from || to > int64(len(data)) || float64(to-from) != sizes.bytesOf(input):
		return nil, fmt.Errorf("the data of the tensor %q is cut short, or is not of its size", key)
	}
	return data[from:to], nil
}

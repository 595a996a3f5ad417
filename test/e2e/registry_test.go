package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/bcrypt"

	"github.com/kbench-dev/kbench/test/harness"
)

// tarball assembles a layer or an archive.
type tarball struct {
	t      *testing.T
	buffer bytes.Buffer
	writer *tar.Writer
	seen   map[string]bool
}

func newTarball(t *testing.T) *tarball {
	b := &tarball{t: t, seen: map[string]bool{"/": true, ".": true}}
	b.writer = tar.NewWriter(&b.buffer)
	return b
}

func (b *tarball) put(name string, kind byte, link string, data []byte) {
	if b.seen[name] {
		return
	}
	b.seen[name] = true
	b.put(filepath.Dir(name), tar.TypeDir, "", nil)
	must(b.t, b.writer.WriteHeader(&tar.Header{Name: strings.TrimPrefix(name, "/"), Typeflag: kind, Linkname: link, Mode: 0o755, Size: int64(len(data))}))
	_, err := b.writer.Write(data)
	must(b.t, err)
}

func (b *tarball) file(name string, data []byte) { b.put(name, tar.TypeReg, "", data) }

// take copies a file of the host, with every link on the way to it.
func (b *tarball) take(path string) {
	at := "/"
	for parts := strings.Split(path, "/"); len(parts) > 0; parts = parts[1:] {
		next := filepath.Join(at, parts[0])
		link, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		b.put(next, tar.TypeSymlink, link, nil)
		if parts = append(strings.Split("/"+link, "/"), parts[1:]...); filepath.IsAbs(link) {
			at = "/"
		}
	}
	if data, err := os.ReadFile(at); err == nil {
		b.file(at, data)
	}
}

func (b *tarball) program(name string) {
	path, err := exec.LookPath(name)
	must(b.t, err)
	b.take(path)
	needs, _ := exec.Command("ldd", path).Output() // it fails on a static program
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(needs), -1) {
		b.take(library)
	}
}

func (b *tarball) bytes() []byte {
	must(b.t, b.writer.Close())
	return b.buffer.Bytes()
}

func printed(t *testing.T, args ...string) string {
	out, err := exec.Command(args[0], args[1:]...).Output()
	must(t, err)
	return strings.TrimSpace(string(out))
}

// shellLayer has busybox, and no C library.
func shellLayer(t *testing.T) []byte {
	b := newTarball(t)
	busybox, err := os.ReadFile("/bin/busybox")
	must(t, err)
	b.file("/usr/bin/busybox", busybox)
	b.put("/bin", tar.TypeSymlink, "usr/bin", nil)
	for applet := range strings.FieldsSeq("sh cat chmod chown echo env head id ls md5sum mkdir sleep stat touch wget") {
		b.put("/usr/bin/"+applet, tar.TypeSymlink, "busybox", nil)
	}
	return b.bytes()
}

// compilerLayer has this host's gcc, with a driver and a header that the host lacks.
func compilerLayer(t *testing.T) []byte {
	b := newTarball(t)
	for _, name := range []string{"/usr/bin/gcc", "/usr/bin/as", "/usr/bin/ld", printed(t, "gcc", "-print-prog-name=cc1"), printed(t, "gcc", "-print-prog-name=collect2")} {
		b.program(name)
	}
	b.take(printed(t, "gcc", "-print-file-name=liblto_plugin.so"))
	unneeded := regexp.MustCompile(`^/usr/share/|gconv|san[._]|lib(c|m-.*|mvec|quadmath|gomp|itm)\.a$`)
	for path := range strings.FieldsSeq(printed(t, "dpkg", "-L", "libc6", "libc6-dev", "linux-libc-dev", "libgcc-s1", "libgcc-"+printed(t, "gcc", "-dumpversion")+"-dev")) {
		if filepath.IsAbs(path) && !unneeded.MatchString(path) {
			b.take(path)
		}
	}
	b.put("/opt/tools/bin/cc", tar.TypeSymlink, "/usr/bin/gcc", nil)
	b.file("/opt/tools/include/only_in_image.h", []byte("#define ONLY_IN_IMAGE 1\n"))
	return b.bytes()
}

// testImage is an image's blobs, the manifest last.
type testImage struct {
	t        *testing.T
	blobs    [][]byte
	manifest ocispec.Descriptor
}

func newImage(t *testing.T, env []string, layers ...[]byte) *testImage {
	return newImageFor(t, runtime.GOARCH, env, layers...)
}

func newImageFor(t *testing.T, arch string, env []string, layers ...[]byte) *testImage {
	i := &testImage{t: t}
	add := func(mediaType string, data []byte) ocispec.Descriptor {
		i.blobs = append(i.blobs, data)
		return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	}
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	config := ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: arch}, RootFS: ocispec.RootFS{Type: "layers"},
		Config: ocispec.ImageConfig{Env: env, User: "root", Entrypoint: []string{"/absent"}},
	}
	for _, layer := range layers {
		blob := add(ocispec.MediaTypeImageLayer, layer)
		manifest.Layers, config.RootFS.DiffIDs = append(manifest.Layers, blob), append(config.RootFS.DiffIDs, blob.Digest)
	}
	manifest.Config = add(ocispec.MediaTypeImageConfig, asJSON(t, config))
	i.manifest = add(manifest.MediaType, asJSON(t, manifest))
	return i
}

func asJSON(t *testing.T, v any) []byte {
	data, err := json.Marshal(v)
	must(t, err)
	return data
}

func (i *testImage) digest() string { return i.manifest.Digest.String() }

func (i *testImage) ociArchive() string {
	b := newTarball(i.t)
	b.file("oci-layout", []byte(`{"imageLayoutVersion": "1.0.0"}`))
	b.file("index.json", asJSON(i.t, ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, Manifests: []ocispec.Descriptor{i.manifest}}))
	for _, blob := range i.blobs {
		b.file("blobs/sha256/"+digest.FromBytes(blob).Encoded(), blob)
	}
	return string(b.bytes())
}

// dockerArchive is what `docker save | gzip` makes of an image of one layer.
func (i *testImage) dockerArchive(name string) string {
	b := newTarball(i.t)
	b.file("0/layer.tar", i.blobs[0])
	b.file("config.json", i.blobs[1])
	b.file("manifest.json", fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["0/layer.tar"]}]`, name))
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(b.bytes()) // Close reports a failure
	must(i.t, w.Close())
	return packed.String()
}

const registryUser, registryPassword = "tester", "open-sesame"

// registry is Debian's docker-registry on loopback, with basic authentication.
type registry struct {
	t       *testing.T
	address string
	stop    func()
}

func newRegistry(t *testing.T) *registry {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	r, dir := &registry{t: t, address: free.Addr().String()}, t.TempDir()
	must(t, free.Close())
	hash, err := bcrypt.GenerateFromPassword([]byte(registryPassword), bcrypt.MinCost)
	must(t, err)
	must(t, harness.WriteFiles(dir, files{
		"htpasswd": registryUser + ":" + string(hash) + "\n",
		"config.yml": fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}}\nhttp: {addr: %q}\nauth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}\n",
			dir, r.address),
	}))
	cmd := exec.Command("docker-registry", "serve", dir+"/config.yml")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	r.stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(r.stop)
	must(t, harness.Await(10*time.Second*slowness, func() error {
		conn, err := net.Dial("tcp", r.address)
		if err == nil {
			err = conn.Close()
		}
		return err
	}))
	return r
}

func (r *registry) send(method, url, mediaType string, body []byte) (location string) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	must(r.t, err)
	request.SetBasicAuth(registryUser, registryPassword)
	request.Header.Set("Content-Type", mediaType)
	answer, err := http.DefaultClient.Do(request)
	must(r.t, err)
	if must(r.t, answer.Body.Close()); answer.StatusCode/100 != 2 {
		r.t.Fatalf("%s %s: %s", method, url, answer.Status)
	}
	return answer.Header.Get("Location")
}

// push tags the image v1, and returns its reference.
func (r *registry) push(name string, i *testImage) string {
	base, last := "http://"+r.address+"/v2/"+name, len(i.blobs)-1
	for _, blob := range i.blobs[:last] {
		upload := r.send(http.MethodPost, base+"/blobs/uploads/", "", nil)
		r.send(http.MethodPut, upload+"&digest="+digest.FromBytes(blob).String(), "application/octet-stream", blob)
	}
	r.send(http.MethodPut, base+"/manifests/v1", i.manifest.MediaType, i.blobs[last])
	return r.address + "/" + name + ":v1"
}

// dockerConfig is what `docker login` leaves.
func dockerConfig(address, password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte(registryUser+":"+password)))
}

// with returns kbench with more variables.
func (p project) with(env []string, args ...string) *exec.Cmd {
	cmd := p.command(args...)
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// imageProject removes every image and setup when its test ends, and then none of their files may be left.
func imageProject(t *testing.T, contents files) project {
	p := newProject(t, contents)
	t.Cleanup(func() {
		p.run(0, "image", "rm", "--all")
		must(t, harness.Await(5*time.Second*slowness, storedFiles))
	})
	return p
}

func storedFiles() error {
	for _, pattern := range []string{"containerd/*.overlayfs/snapshots/*", "setups/*", "scratch/*"} {
		if left, _ := fs.Glob(os.DirFS(host.StateDir()), "data/"+pattern); len(left) > 0 {
			return fmt.Errorf("left behind: %v", left)
		}
	}
	return nil
}

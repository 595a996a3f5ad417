package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/containerd/v2/core/remotes/docker"
	remoteerrors "github.com/containerd/containerd/v2/core/remotes/errors"
	"github.com/containerd/errdefs"
	"github.com/containerd/nerdctl/v2/pkg/imgutil/dockerconfigresolver"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/semaphore"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
)

const (
	pullAttempts = 3
	downloads    = 4           // at once
	stallTime    = time.Minute // without a byte, after which an attempt is given up
)

// hostsDirs is where containerd and Docker keep mirrors and private authorities.
var hostsDirs = []string{"/etc/containerd/certs.d", "/etc/docker/certs.d"}

// pull fetches an image. A later attempt resumes what an earlier one began.
func (s *Store) pull(ctx context.Context, ref reference.Named) (images.Image, error) {
	s.status("pulling %s", ref)
	for attempt := 1; ; attempt++ {
		record, err := s.pullOnce(ctx, ref)
		if ctx.Err() != nil {
			return record, context.Cause(ctx)
		}
		if err == nil {
			return record, nil
		}
		if lasting := explainPull(ref, err); lasting != nil {
			return record, lasting
		}
		if attempt == pullAttempts {
			return record, fault.Host("check the network and the registry's name, or bring the image as an archive with `kbench image import`",
				"cannot fetch %s from %s after %d attempts: %w", ref, reference.Domain(ref), attempt, err)
		}
		s.note("retrying the pull of %s: %v", ref, err)
		select {
		case <-ctx.Done():
		case <-time.After(time.Duration(attempt*attempt) * 400 * time.Millisecond):
		}
	}
}

// explainPull returns nil for a failure that another attempt may not meet.
func explainPull(ref reference.Named, err error) error {
	registry := reference.Domain(ref)
	answer, _ := errors.AsType[remoteerrors.ErrUnexpectedStatus](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch code := answer.StatusCode; {
	case errors.Is(err, errCredentials):
		return fault.Host("mend Docker's config.json or its credential helper, or set DOCKER_CONFIG to another folder", "cannot pull %s: %w", ref, err)
	case errors.Is(err, docker.ErrInvalidAuthorization) || code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fault.Host(fmt.Sprintf("run `docker login %s` or `nerdctl login %[1]s`, and check the image's name", registry),
			"%s refused the login for %s", registry, ref)
	case isOtherPlatform(err):
		return otherPlatform(ref.String())
	case errdefs.IsNotFound(err):
		return fault.Usage("check the name and the tag or digest", "%s has no image %s", registry, ref)
	case untrusted:
		return fault.Host("put its authority's certificate in "+hostsDirs[0]+"/"+registry+"/ca.crt", "%s is not trusted: %w", registry, err)
	case code/100 == 4 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout:
		return fault.Host("check that this is a registry", "%s refused to serve %s: %w", registry, ref, err)
	}
	return nil
}

func (s *Store) pullOnce(ctx context.Context, ref reference.Named) (images.Image, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	resolver, err := dockerconfigresolver.New(ctx, reference.Domain(ref),
		dockerconfigresolver.WithHostsDirs(hostsDirs), dockerconfigresolver.WithAuthCreds(credentials(ctx)))
	if err != nil {
		return images.Image{}, err
	}
	var blobs sync.Map // of a digest to its descriptor
	watching.Go(func() { s.watch(ctx, ref, &blobs, cancel) })
	target, err := s.fetch(ctx, resolver, ref, &blobs)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return images.Image{Name: ref.String(), Target: target}, err
}

// fetch stores an image's content for this machine. Unlike the client's Pull it
// makes no record, so that a tag moves only to an image that has unpacked.
func (s *Store) fetch(ctx context.Context, resolver remotes.Resolver, ref reference.Named, blobs *sync.Map) (ocispec.Descriptor, error) {
	name, target, err := resolver.Resolve(ctx, ref.String())
	if err != nil {
		return target, err
	}
	fetcher, err := resolver.Fetcher(ctx, name)
	if err != nil {
		return target, err
	}
	store := s.client.ContentStore()
	note := images.HandlerFunc(func(_ context.Context, blob ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		blobs.Store(blob.Digest, blob)
		return nil, nil
	})
	return target, images.Dispatch(ctx, images.Handlers(note, remotes.FetchHandler(store, fetcher), parts(store)), semaphore.NewWeighted(downloads), target)
}

// parts finds what this machine needs of an image, and labels it so that it is kept with the image.
func parts(store content.Store) images.HandlerFunc {
	here := platforms.Default()
	return images.SetChildrenLabels(store, images.LimitManifests(images.FilterPlatforms(images.ChildrenHandler(store), here), here, 1))
}

// watch reports each twentieth of the download, and gives up on one that has stalled.
func (s *Store) watch(ctx context.Context, ref reference.Named, blobs *sync.Map, giveUp context.CancelCauseFunc) {
	var last, shown int64
	for moved := time.Now(); time.Since(moved) < stallTime; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
		}
		var done, total int64
		for _, value := range blobs.Range {
			blob := value.(ocispec.Descriptor)
			total += blob.Size
			if _, err := s.client.ContentStore().Info(ctx, blob.Digest); err == nil {
				done += blob.Size
			} else if status, err := s.client.ContentStore().Status(ctx, remotes.MakeRefKey(ctx, blob)); err == nil {
				done += status.Offset
			}
		}
		if done != last {
			last, moved = done, time.Now()
		}
		if done > 0 && (shown == 0 || done-shown > total/20) {
			shown = done
			s.status("pulling %s: %s of %s", ref, policy.Size(done), policy.Size(total))
		}
	}
	giveUp(fmt.Errorf("nothing arrived for %s", stallTime))
}

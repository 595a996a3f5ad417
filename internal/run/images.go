package run

import (
	"context"

	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// WithImages runs use on the stored images, inside a session.
func WithImages(ctx context.Context, o Options, use func(*image.Store) error) (err error) {
	h := &host{Options: o}
	if h.session, err = sandbox.Open(ctx, o.Sandbox); err != nil {
		return err
	}
	defer h.close()
	return use(image.NewStore(h.session, o.Progress.Status, o.Progress.Note))
}

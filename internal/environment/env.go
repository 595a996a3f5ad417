package environment

import (
	"context"
	"sync"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/image"
)

// Env is an image or the host, with toolchains and the result of a setup. It is made
// once, and shared by all specs that ask for the same.
type Env struct {
	mu   sync.Mutex  // held while it is being made
	view *image.View // nil until then
}

// contents is what decides an Env.
type contents struct {
	image      string
	toolchains []string
	setup      string // a hash of its inputs, or ""
}

// viewOf makes the view if nobody has yet. setUp adds the setup's result to a new one.
func (h *Host) viewOf(ctx context.Context, c contents, setUp func(*image.View) error) (*image.View, error) {
	env := h.envOf(cache.Key(c))
	env.mu.Lock()
	defer env.mu.Unlock()
	if env.view != nil {
		return env.view, nil
	}
	view, err := h.newView(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.setup != "" {
		err = setUp(view)
	}
	if err == nil {
		err = view.Index(ctx)
	}
	if err != nil {
		view.Close()
		return nil, err
	}
	env.view = view
	return view, nil
}

func (h *Host) envOf(key string) *Env {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.envs[key] == nil {
		h.envs[key] = &Env{}
	}
	return h.envs[key]
}

func (h *Host) newView(ctx context.Context, c contents) (*image.View, error) {
	if c.image == "" {
		return image.NewHost(h.session, c.toolchains)
	}
	base, err := h.images.Get(ctx, c.image)
	if err != nil {
		return nil, err
	}
	return image.NewView(h.session, base, c.toolchains)
}

func (e *Env) close() {
	if e.view != nil {
		e.view.Close()
	}
}

package verifier

import (
	"context"
	"fmt"
	"net"
	"os"
)

// Worker is what the verifier gets of a worker's task.
type Worker struct {
	FreezerControl, FreezerState *os.File
	// Alive is a pipe whose other end the host closes when the task has ended.
	Alive *os.File
}

func (w Worker) files() []*os.File { return []*os.File{w.FreezerControl, w.FreezerState, w.Alive} }

// Close closes this process's copies.
func (w Worker) Close() { closeFiles(w.files()) }

func closeFiles(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// Client talks to one verifier, a request at a time. Its methods return a *Fault
// for what the verifier found, and any other error if the verifier itself is lost.
type Client struct{ conn *net.UnixConn }

// NewClient takes over the connection that the verifier made.
func NewClient(conn *net.UnixConn) *Client { return &Client{conn} }

// Close makes the verifier exit.
func (c *Client) Close() { _ = c.conn.Close() }

// Open allocates both arenas, which must have the size that ArenaSize gives.
func (c *Client) Open(ctx context.Context, setup Setup, reference, candidate *os.File) error {
	_, err := c.call(ctx, request{Op: opOpen, Setup: &setup}, reference, candidate)
	return err
}

// SelfTest loads the reference and tests the spec with it. It must pass before Evaluate.
func (c *Client) SelfTest(ctx context.Context, reference Worker) error {
	_, err := c.call(ctx, request{Op: opSelfTest}, reference.files()...)
	return err
}

// Evaluate loads, checks and times a candidate. It may leave the candidate frozen or running.
func (c *Client) Evaluate(ctx context.Context, candidate Worker, seed Seed) (*Result, error) {
	return c.call(ctx, request{Op: opEvaluate, Seed: seed}, candidate.files()...)
}

// Wipe readies the candidate's arena for the next one. The last must be dead.
func (c *Client) Wipe(ctx context.Context) error {
	_, err := c.call(ctx, request{Op: opWipe})
	return err
}

func (c *Client) call(ctx context.Context, r request, files ...*os.File) (*Result, error) {
	defer context.AfterFunc(ctx, c.Close)()
	var answer response
	err := send(c.conn, r, files...)
	if err == nil {
		_, err = receive(c.conn, &answer)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fmt.Errorf("the verifier stopped answering: %w", err)
	case answer.Fault != nil:
		return nil, answer.Fault
	}
	return answer.Result, nil
}

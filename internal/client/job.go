package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
)

const (
	// pollSeconds is below the time after which load balancers usually drop a silent connection.
	pollSeconds = 25
	// requestTimeout ends a request to a host that has vanished. It has room for a poll, or for a large upload.
	requestTimeout = 2 * time.Minute
	// cancelTimeout bounds how long an interrupted caller waits for a server.
	cancelTimeout = 2 * time.Second

	firstPause   = 50 * time.Millisecond
	longestPause = 5 * time.Second
	// maxResends keeps a job that brings its server down from doing so for ever.
	maxResends = 3
)

// Job is one that a server has accepted.
type Job struct {
	client *Client
	path   string
	body   []byte // kept for a server that forgets it
	last   api.Job
}

// Do submits a job and waits for it.
func (c *Client) Do(ctx context.Context, request api.Request) (api.Outcome, error) {
	job, err := c.Submit(ctx, request)
	if err != nil {
		return api.Outcome{}, err
	}
	return job.Wait(ctx)
}

// Submit returns once the server has the job, so it waits for as long as the queue is full. The caller must Wait for the job.
func (c *Client) Submit(ctx context.Context, request api.Request) (*Job, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	j := &Job{client: c, path: "/v1/jobs/" + rand.Text(), body: body}
	if err := j.send(ctx); err != nil {
		j.cancelIfInterrupted(ctx)
		return nil, err
	}
	return j, nil
}

// Wait returns the outcome of a job that is done, and the error of any other. If ctx ends first, it cancels the job.
func (j *Job) Wait(ctx context.Context) (api.Outcome, error) {
	if err := j.poll(ctx); err != nil {
		j.cancelIfInterrupted(ctx)
		return api.Outcome{}, err
	}
	switch {
	case j.last.State == api.Done:
		return j.last.Outcome, nil
	case j.last.State == api.Failed && j.last.Error != nil:
		return api.Outcome{Notes: j.last.Notes}, j.last.Error.Err()
	}
	return api.Outcome{}, fault.Host("run it again", "the server at %s ended the job as %s", j.client.Address(), j.last.State)
}

func (j *Job) send(ctx context.Context) error {
	a, err := j.client.insist(ctx, http.MethodPut, j.path+"?wait=0", j.body)
	if err == nil {
		j.last, err = j.client.job(a)
	}
	return err
}

func (j *Job) poll(ctx context.Context) error {
	for resends := 0; !j.last.State.IsFinal(); {
		asked := time.Now()
		a, err := j.client.insist(ctx, http.MethodGet, fmt.Sprintf("%s?wait=%d", j.path, pollSeconds), nil)
		switch {
		case err != nil:
		case a.status != http.StatusNotFound:
			j.last, err = j.client.job(a)
		case resends == maxResends:
			err = fault.Host("see its log; behind a load balancer, each job's path must always lead to the same server",
				"the server at %s has lost the job %d times", j.client.Address(), resends+1)
		default: // it was restarted, or another has taken its place
			resends++
			err = j.send(ctx)
		}
		if err == nil && !j.last.State.IsFinal() { // a server that is shutting down may hold no poll
			err = sleep(ctx, firstPause-time.Since(asked))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cancelIfInterrupted tries once. If that fails, the job only costs the server some time.
func (j *Job) cancelIfInterrupted(ctx context.Context) {
	if ctx.Err() == nil {
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	_, _ = j.client.exchange(ctx, http.MethodDelete, j.path, nil)
}

// insist repeats a request until it gets an answer that another try would not change. The
// path holds the job's id, so a repeat joins the job and never starts a second one.
func (c *Client) insist(ctx context.Context, method, path string, body []byte) (answer, error) {
	var awaySince time.Time
	for pause := firstPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		a, err := c.try(ctx, method, path, body)
		switch {
		case err == nil && a.status == http.StatusTooManyRequests:
			awaySince, err = time.Time{}, c.refusal(a)
		case err == nil && !isAway(a.status):
			return a, nil
		case ctx.Err() != nil:
			continue
		case err != nil && !c.answered.Load() && !wasDropped(err):
			return a, c.unreachable(err)
		default:
			if err == nil {
				err = c.refusal(a)
			} else {
				err = c.unreachable(err)
			}
			awaySince = cmp.Or(awaySince, time.Now())
			if time.Since(awaySince) >= c.config.Patience {
				return a, err
			}
		}
		if c.config.Waiting != nil && pause == firstPause {
			c.config.Waiting(err.Error())
		}
		_ = sleep(ctx, min(max(pause, a.retryAfter), longestPause)) // the loop asks ctx
	}
	return answer{}, context.Cause(ctx)
}

// try lets a job that is on its way arrive even if ctx ends, as its cancellation could otherwise overtake it.
func (c *Client) try(ctx context.Context, method, path string, body []byte) (answer, error) {
	trying, stop := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer stop()
	var grace time.Duration
	if method == http.MethodPut {
		grace = cancelTimeout
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, stop) })()
	return c.exchange(trying, method, path, body)
}

// isAway knows the answers of a server that is shutting down or has waited too long for a body, and of a load balancer that has lost one.
func isAway(status int) bool {
	return slices.Contains([]int{http.StatusServiceUnavailable, http.StatusRequestTimeout, http.StatusBadGateway, http.StatusGatewayTimeout}, status)
}

// wasDropped tells a connection that ended early from one that could not be made.
func wasDropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

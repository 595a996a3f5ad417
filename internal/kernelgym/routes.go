// Package kernelgym answers KernelGYM's HTTP routes from a server's queue, so that trainers written for it work unchanged.
//
// KernelGYM's client posts a task, resends it on 429 and 503, polls its status for as long as that
// is not final or not 200, and then fetches its result. It makes a reward of every final status.
// So a fault of the host is always a 503, and never a status.
package kernelgym

import (
	"net/http"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/server"
)

// Mount adds the routes to s. The queue's judge should come from Retrying. longestBuild is the limits.build.timeout that a torch spec has there.
func Mount(s *server.Server, queue *server.Queue, longestBuild time.Duration) {
	s.Handle("POST /evaluate", route(func(r *http.Request, caller string) (api.Job, error) {
		id, err := submit(r, caller, queue, longestBuild)
		if err != nil {
			return api.Job{}, err
		}
		// As in KernelGYM, the answer waits for the verdict. After a 200 the client would never resend.
		return queue.Wait(r.Context(), caller, id)
	}))
	get := route(func(r *http.Request, caller string) (api.Job, error) { return queue.Get(caller, r.PathValue("id")) })
	// The client does not escape the slashes of an id.
	s.Handle("GET /status/{id...}", get)
	s.Handle("GET /results/{id...}", get)
}

// submit is apart so that the task's text can be freed while its caller waits.
func submit(r *http.Request, caller string, queue *server.Queue, longestBuild time.Duration) (id string, err error) {
	body, err := server.ReadBody(r)
	if err != nil {
		return "", err
	}
	t, err := parseTask(body)
	if err != nil {
		return "", err
	}
	if t.ForceRefresh {
		queue.Forget(caller, t.ID)
	}
	_, err = queue.Submit(r.Context(), caller, t.ID, t.request(longestBuild))
	return t.ID, err
}

func route(find func(r *http.Request, caller string) (api.Job, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		job, err := find(r, server.Caller(r.Context()))
		var res result
		if err == nil {
			res, err = resultOf(job)
		}
		if err != nil {
			server.WriteError(w, err)
			return
		}
		server.WriteJSON(w, http.StatusOK, res)
	})
}

package server

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
)

const healthPath = "/healthz"

func (s *Server) addRoutes() {
	s.Handle("PUT /v1/jobs/{id}", s.jobRoute(s.submit))
	s.Handle("GET /v1/jobs/{id}", s.jobRoute(func(_ *http.Request, caller, id string) (api.Job, error) { return s.queue.Get(caller, id) }))
	s.Handle("DELETE /v1/jobs/{id}", s.jobRoute(func(_ *http.Request, caller, id string) (api.Job, error) { return s.queue.Cancel(caller, id) }))
	s.Handle("GET /metrics", promhttp.HandlerFor(s.queue.metrics.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))

	// The mux would answer these in plain text.
	s.Handle("/v1/jobs/{id}", wrongMethod("PUT, GET, DELETE"))
	s.Handle("/metrics", wrongMethod("GET"))
	s.Handle(healthPath, wrongMethod("GET"))
	s.Handle("/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, refuse(http.StatusNotFound, "jobs are at /v1/jobs/ID, with any slash in ID written as %2F", "nothing is at %s %.256q", r.Method, r.URL.Path))
	}))
}

func wrongMethod(allowed string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Allow", allowed)
		WriteError(w, refuse(http.StatusMethodNotAllowed, "use "+allowed, "this path does not take %.64s", r.Method))
	})
}

// jobRoute answers with the job that act returns, after waiting for it as long as the request asks.
func (s *Server) jobRoute(act func(r *http.Request, caller, id string) (api.Job, error)) http.Handler {
	answer := func(r *http.Request) (api.Job, error) {
		caller, id := Caller(r.Context()), r.PathValue("id")
		wait, err := parseWait(r.URL.Query().Get("wait"))
		if err != nil {
			return api.Job{}, err
		}
		job, err := act(r, caller, id)
		if err != nil || wait == 0 || job.State.IsFinal() {
			return job, err
		}
		releaseBody(r.Context())
		ctx, cancel := context.WithTimeout(r.Context(), wait)
		defer cancel()
		return s.queue.Wait(ctx, caller, id)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if job, err := answer(r); err != nil {
			WriteError(w, err)
		} else {
			WriteJSON(w, http.StatusOK, job)
		}
	})
}

func (s *Server) submit(r *http.Request, caller, id string) (api.Job, error) {
	text, err := ReadBody(r)
	if err != nil {
		return api.Job{}, err
	}
	var request api.Request
	if err := decodeStrictly(text, &request); err != nil {
		return api.Job{}, err
	}
	return s.queue.Submit(r.Context(), caller, id, request)
}

func parseWait(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, MaxWait.Seconds()) * float64(time.Second)), nil
	}
	return 0, fault.Usage("give a number of seconds, such as ?wait=30", "cannot wait for %.64q", text)
}

func (s *Server) health(w http.ResponseWriter) {
	if s.queue.Status().Draining {
		WriteError(w, errDraining)
		return
	}
	WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

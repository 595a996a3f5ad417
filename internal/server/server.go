package server

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/propagation"
)

// Server is the HTTP side of a Queue.
type Server struct {
	queue    *Queue
	access   Access
	throttle *throttle
	routes   *http.ServeMux
	counted  http.Handler
	http     *http.Server
}

// New returns a server with the job API, /healthz and /metrics.
func New(queue *Queue, access Access) *Server {
	s := &Server{queue: queue, access: access, throttle: newThrottle(), routes: http.NewServeMux()}
	s.addRoutes()
	s.counted = promhttp.InstrumentHandlerCounter(queue.metrics.httpStatus, http.HandlerFunc(s.guard))
	s.http = &http.Server{
		Handler: s, ConnContext: withPeer, ErrorLog: log.New(warnings(queue.warn), "", 0),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		WriteTimeout: 3*bodyTimeout + MaxWait, DisableGeneralOptionsHandler: true,
	}
	return s
}

type warnings func(format string, args ...any)

func (warn warnings) Write(line []byte) (int, error) {
	warn("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

// Handle adds a route, as http.ServeMux does, behind the same access control and limits as the job API.
// The handler learns who calls from Caller, reads with ReadBody, and passes the request's context to Queue.Submit.
func (s *Server) Handle(pattern string, handler http.Handler) { s.routes.Handle(pattern, handler) }

// ServeHTTP takes a request for one over TCP, unless it came through Serve.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.counted.ServeHTTP(w, r) }

func (s *Server) guard(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.ContentLength != 0 {
		allowTimeToRead(w) // net/http reads some of a body that is refused, too
	}
	err := s.route(w, r)
	if err == nil {
		return
	}
	if StatusOf(err) == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="kbench"`)
		w.Header().Set("Connection", "close") // a stranger does not get to keep one
	}
	WriteError(w, err)
}

// route passes r to its handler, or else returns why it is refused.
func (s *Server) route(w http.ResponseWriter, r *http.Request) error {
	if err := checkNotFromPage(r); err != nil {
		return err
	}
	if r.URL.Path == healthPath && (r.Method == http.MethodGet || r.Method == http.MethodHead) { // a load balancer has no token
		s.health(w)
		return nil
	}
	caller, err := s.access.identify(r)
	if err != nil {
		return err
	}
	allowance, err := s.throttle.enter(caller)
	if err != nil {
		return err
	}
	defer s.throttle.leave(allowance)
	size, err := bodySize(r)
	if err != nil {
		return err
	}
	ctx := context.WithValue(r.Context(), callerKey{}, caller)
	r = r.WithContext(propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(r.Header)))
	if size > 0 {
		release, err := s.throttle.reserve(ctx, allowance, size)
		if err != nil {
			return err
		}
		defer release()
		allowTimeToRead(w)
		r = r.WithContext(context.WithValue(r.Context(), releaseKey{}, release))
		r.Body = http.MaxBytesReader(w, r.Body, size)
	}
	s.routes.ServeHTTP(throttledWriter{w, allowance}, r)
	return nil
}

// Serve answers on a listener from Listen, and returns nil after Stop. It may be called for several at once.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// lastCall is how long answers can be fetched after a drain's last job. Some clients poll only once a second.
const lastCall = 2 * time.Second

// Drain refuses new jobs, and goes on answering until the accepted ones have finished or ctx ends.
func (s *Server) Drain(ctx context.Context) {
	drained := s.queue.Drain()
	wasBusy := s.queue.Status().Unfinished() > 0
	select {
	case <-drained:
	case <-ctx.Done():
	}
	if !wasBusy {
		return
	}
	select {
	case <-time.After(lastCall):
	case <-ctx.Done():
	}
}

// Stop interrupts the jobs that are left, tells those who wait for them, and closes the listeners. The queue must still be closed.
func (s *Server) Stop() {
	s.queue.interrupt()
	ctx, cancel := context.WithTimeout(context.Background(), lastCall)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // it can only fail on the listeners, which are closed
	}
}

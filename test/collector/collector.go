// Package collector is an OTLP collector on loopback, for tests.
package collector

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	service "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Collector keeps all that it is sent, until its test ends.
type Collector struct {
	service.UnimplementedTraceServiceServer
	HTTP, GRPC string // its endpoints

	mu       sync.Mutex
	spans    []*traces.Span
	received []byte
}

// Start listens for both protocols.
func Start(t *testing.T) *Collector {
	t.Helper()
	c := &Collector{}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request service.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err != nil || r.URL.Path != "/v1/traces" || proto.Unmarshal(body, &request) != nil {
			http.Error(w, "not a trace", http.StatusBadRequest)
			return
		}
		_, _ = c.Export(r.Context(), &request)
	}))
	t.Cleanup(web.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	remote := grpc.NewServer()
	service.RegisterTraceServiceServer(remote, c)
	go func() { _ = remote.Serve(listener) }()
	t.Cleanup(remote.Stop)
	c.HTTP, c.GRPC = web.URL, "http://"+listener.Addr().String()
	return c
}

// Export is the gRPC method.
func (c *Collector) Export(_ context.Context, request *service.ExportTraceServiceRequest) (*service.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	encoded, err := proto.Marshal(request)
	c.received = append(c.received, encoded...)
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			c.spans = append(c.spans, scope.GetSpans()...)
		}
	}
	return &service.ExportTraceServiceResponse{}, err
}

// Spans returns those that have come so far.
func (c *Collector) Spans() []*traces.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Received returns every request so far, in an encoding that leaves its strings as they are.
func (c *Collector) Received() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.received)
}

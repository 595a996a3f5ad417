package telemetry

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/spans"
	"github.com/kbench-dev/kbench/test/collector"
)

// start takes settings as NAME=value, without their OTEL_.
func start(t *testing.T, settings ...string) (leases lease.Queue, flush func(), err error) {
	for _, inherited := range os.Environ() {
		if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv("OTEL_"+name, value)
	}
	otel.SetTracerProvider(noop.NewTracerProvider())
	leases = lease.Queue(t.TempDir())
	flush, err = Start(t.Context(), Options{Version: "test", Leases: leases, Warn: func(string, ...any) {}})
	return leases, flush, err
}

func job(ctx context.Context) (traced bool) {
	_, span := otel.Tracer(spans.Scope).Start(ctx, "job")
	defer span.End()
	return span.IsRecording()
}

func timing(ctx context.Context, t *testing.T, leases lease.Queue) *lease.Lease {
	held, err := leases.Acquire(ctx, lease.Request{Resources: lease.CPUResources(usableCPUs()[:1]), Exclusive: true}, func([]lease.Request) {})
	if err != nil {
		t.Fatal(err)
	}
	return held
}

func TestTracesAreOffUnlessAskedFor(t *testing.T) {
	endpoint := "EXPORTER_OTLP_ENDPOINT=" + collector.Start(t).HTTP
	for _, settings := range [][]string{{}, {"SERVICE_NAME=x"}, {endpoint, "SDK_DISABLED=TRUE"}, {endpoint, "TRACES_EXPORTER=none"}, {endpoint, "TRACES_SAMPLER=always_off"}} {
		_, flush, err := start(t, settings...)
		if err != nil || job(t.Context()) {
			t.Errorf("%v: traced, or %v", settings, err)
		}
		flush()
	}
	for _, bad := range []string{"TRACES_EXPORTER=zipkin", "EXPORTER_OTLP_PROTOCOL=thrift"} {
		if _, _, err := start(t, endpoint, bad); !fault.IsUsage(err) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestOnlyAJobsOwnSpansAreFlushed(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		c := collector.Start(t)
		endpoint := map[string]string{"http/protobuf": c.HTTP, "grpc": c.GRPC}[protocol]
		leases, flush, err := start(t, "EXPORTER_OTLP_ENDPOINT="+endpoint, "EXPORTER_OTLP_PROTOCOL="+protocol, "SERVICE_NAME=rewards")
		if err != nil {
			t.Fatal(err)
		}
		ctx, span := otel.Tracer(spans.Scope+"/internal/server").Start(t.Context(), "job")
		timing(ctx, t, leases).Release()
		_, foreign := otel.Tracer("containerd").Start(ctx, "client.NewContainer")
		foreign.End()
		span.End()
		timing(ctx, t, leases).Release()
		timing(t.Context(), t, leases).Release()
		flush()

		got := c.Spans()
		if len(got) != 2 || got[0].GetName() != "lease exclusive" || !slices.Equal(got[0].GetParentSpanId(), got[1].GetSpanId()) || !strings.Contains(c.Received(), "rewards") {
			t.Errorf("%s: got %v", protocol, got)
		}
	}
}

func TestAnExportWaitsForATiming(t *testing.T) {
	c := collector.Start(t)
	leases, flush, _ := start(t, "EXPORTER_OTLP_ENDPOINT="+c.HTTP, "BSP_SCHEDULE_DELAY=1")
	held := timing(t.Context(), t, leases)
	job(t.Context())
	for queue := []lease.Request{}; len(queue) < 2 && len(c.Spans()) == 0; time.Sleep(time.Millisecond) {
		queue, _ = leases.List(t.Context())
	}
	if got := c.Spans(); len(got) > 0 {
		t.Errorf("sent during a timing: %v", got)
	}
	held.Release()
	flush()
	if got := c.Spans(); len(got) != 1 {
		t.Errorf("got %v", got)
	}
}

func TestATimingDoesNotWaitForTheCollector(t *testing.T) {
	arrived, answer := make(chan struct{}, 1), make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-answer
	}))
	defer slow.Close()
	leases, flush, _ := start(t, "EXPORTER_OTLP_ENDPOINT="+slow.URL, "BSP_SCHEDULE_DELAY=1", "EXPORTER_OTLP_TIMEOUT=60000")
	defer flush()
	defer close(answer)
	job(t.Context())
	<-arrived
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	timing(ctx, t, leases).Release()
}

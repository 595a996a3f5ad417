package server

import (
	"encoding/json"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/lease"
)

// metrics is what /metrics shows. No label has a caller's text, so the number of series is fixed.
type metrics struct {
	registry                   *prometheus.Registry
	jobs, verdicts, httpStatus *prometheus.CounterVec
	stages                     *prometheus.HistogramVec
}

func newMetrics(q *Queue) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(m.registry)
	gauge := func(name, help string, value func(Status) int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value(q.Status())) })
	}
	gauge("kbench_jobs_queued", "Jobs that wait for their turn.", func(s Status) int { return s.Queued })
	gauge("kbench_jobs_running", "Jobs that are being built or timed, or wait for a lane.", func(s Status) int { return s.Running })
	gauge("kbench_callers", "Callers that have unfinished jobs.", func(s Status) int { return s.Callers })

	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m.jobs = counter("kbench_jobs_finished_total", "Jobs by their final state.", "state")
	for _, state := range []api.State{api.Done, api.Failed, api.Cancelled} {
		m.jobs.WithLabelValues(string(state)) // a rate needs the zero before the first
	}
	m.verdicts = counter("kbench_verdicts_total", "Records by verdict and reason.", "verdict", "reason")
	m.httpStatus = counter("kbench_http_requests_total", "HTTP requests by the status of their answer.", "code")
	m.stages = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "kbench_stage_seconds", Help: "A job's time in the queue, and in each stage of its record's stage_ns.",
		Buckets: prometheus.ExponentialBuckets(0.005, 2, 18),
	}, []string{"stage"})
	addLeases(factory, "timing", true)
	addLeases(factory, "untimed", false)
	return m
}

func addLeases(factory promauto.Factory, kind string, exclusive bool) {
	labels := prometheus.Labels{"kind": kind}
	counter := func(name, help string, value func(lease.Use) float64) {
		factory.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return value(lease.UseSoFar(exclusive)) })
	}
	counter("kbench_leases_total", "Leases that were granted.", func(u lease.Use) float64 { return float64(u.Granted) })
	counter("kbench_lease_held_seconds_total", "Time for which leases were held.", func(u lease.Use) float64 { return u.Held.Seconds() })
	counter("kbench_lease_wait_seconds_total", "Time spent waiting for leases.", func(u lease.Use) float64 { return u.Waited.Seconds() })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "kbench_leases_held", Help: "Leases that are held now.", ConstLabels: labels},
		func() float64 { return float64(lease.UseSoFar(exclusive).HeldNow) })
}

func (m *metrics) stage(name string, took time.Duration) {
	m.stages.WithLabelValues(name).Observe(took.Seconds())
}

func (m *metrics) finished(answer api.Job) {
	m.jobs.WithLabelValues(string(answer.State)).Inc()
	r := answer.Record
	if r == nil {
		return
	}
	if r.Verdict != "" {
		m.verdicts.WithLabelValues(string(r.Verdict), string(r.Reason)).Inc()
	}
	// By way of JSON, so that the labels are the record's own names. Numbers alone cannot fail either way.
	var stages map[string]*time.Duration
	text, _ := json.Marshal(r.Stages)
	_ = json.Unmarshal(text, &stages)
	for name, took := range stages {
		if took != nil {
			m.stage(name, *took)
		}
	}
}

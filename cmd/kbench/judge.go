package main

import (
	"context"
	"iter"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/spec"
)

// judge is what gives verdicts: a run.Service, or a run.Remote on behalf of a server. The first documents the methods.
type judge interface {
	Evaluate(context.Context, run.Batch, run.Output) error
	EvaluateSuite(context.Context, iter.Seq2[run.Batch, error], run.Output) error
	Build(context.Context, run.Batch, func(report.Record) error) error
	Check(context.Context, *spec.Spec) (report.Record, error)
}

// withJudge leaves nothing of the judge once it returns, so that what is printed next comes last.
func (s settings) withJudge(o run.Options, use func(judge) error) error {
	if s.server.client == nil {
		return s.server.explain(withService(o, func(service *run.Service) error { return use(service) }))
	}
	defer o.Progress.Clear()
	return use(run.NewRemote(s.remoteOptions(o)))
}

// withService is withJudge for work that only this process can do.
func withService(o run.Options, use func(*run.Service) error) error {
	service, err := run.Open(o)
	if err != nil {
		return err
	}
	defer service.Close()
	return use(service)
}

package main

import (
	"io"

	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/kernelgym"
	"github.com/kbench-dev/kbench/internal/language/python"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	jobserver "github.com/kbench-dev/kbench/internal/server"
)

// mountKernelGYM tells those routes the owner's limit, so that a task's timeout never asks for more.
func mountKernelGYM(site *jobserver.Server, queue *jobserver.Queue, o run.Options) error {
	o.Progress = report.NewProgress(io.Discard, 0, true) // its warnings have been given
	terms, err := environment.Vet(environment.Request{Floor: python.Torch{}.Floor()}, o.Environment())
	if err != nil {
		return err
	}
	kernelgym.Mount(site, queue, terms.Base.Build.Timeout)
	return nil
}

package kernelgym

import (
	"context"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/server"
)

// Retrying returns a judge that tries KernelGYM's tasks again when the host was at fault, as their
// client resends only a few times. Other jobs pass straight through.
func Retrying(judge server.Judge) server.Judge {
	return retrying{judge: judge, pauses: []time.Duration{time.Second, 5 * time.Second}}
}

type retrying struct {
	judge  server.Judge
	pauses []time.Duration // before each further try
}

func (j retrying) Judge(ctx context.Context, caller string, r api.Request) (api.Outcome, error) {
	if r.Spec != specName {
		return j.judge.Judge(ctx, caller, r)
	}
	outcome, err := j.try(ctx, caller, r)
	for _, pause := range j.pauses {
		if hostFault(outcome, err) == nil {
			break
		}
		select {
		case <-ctx.Done():
			return outcome, err
		case <-time.After(pause):
		}
		outcome, err = j.try(ctx, caller, r)
	}
	return outcome, err
}

// try blames a task's reference only on a host that is seen to work.
func (j retrying) try(ctx context.Context, caller string, r api.Request) (api.Outcome, error) {
	outcome, err := j.judge.Judge(ctx, caller, r)
	hasNoVerdict := err != nil || outcome.Record != nil && outcome.Record.Verdict == report.Error
	if hasNoVerdict && hostFault(outcome, err) == nil {
		if err := checkHost(ctx, j.judge, caller); err != nil {
			return api.Outcome{}, err
		}
	}
	return outcome, err
}

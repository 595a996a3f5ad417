package kernelgym

import (
	"context"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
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
	outcome, err := j.judge.Judge(ctx, caller, r)
	for _, pause := range j.pauses {
		if r.Spec != specName || hostFault(outcome, err) == nil {
			break
		}
		select {
		case <-ctx.Done():
			return outcome, err
		case <-time.After(pause):
		}
		outcome, err = j.judge.Judge(ctx, caller, r)
	}
	return outcome, err
}

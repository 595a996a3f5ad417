package run

import (
	"context"

	"github.com/kbench-dev/kbench/internal/build"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/lane"
	"github.com/kbench-dev/kbench/internal/lease"
)

// Substitute stands in for containerd and the hardware, so that a service's callers can be tested without root.
type Substitute struct {
	Builds  build.Sandbox
	Workers lane.Sandbox
	View    view
	Machine lane.Machine
	Broker  *lease.Broker
	// OnEnter, if set, sees the terms of each spec. Its error is the host's.
	OnEnter func(environment.Terms) error
}

// OpenOn is Open on a substitute.
func OpenOn(o Options, s Substitute) *Service { return newService(o, substituteHost{s}, s.Machine) }

type substituteHost struct{ Substitute }

func (h substituteHost) Leases() *lease.Broker         { return h.Broker }
func (h substituteHost) KeepOn(cpus []int)             { h.Broker.SetUntimed(cpus) }
func (h substituteHost) Recover(context.Context) error { return nil }
func (h substituteHost) Close()                        {}

func (h substituteHost) enter(_ context.Context, terms environment.Terms) (in scope, err error) {
	if h.OnEnter != nil {
		err = h.OnEnter(terms)
	}
	return scope{builds: h.Builds, workers: h.Workers, view: h.View}, err
}

func (h substituteHost) versions(context.Context, ...string) map[string]string {
	return map[string]string{}
}

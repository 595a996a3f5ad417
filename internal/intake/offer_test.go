package intake

import (
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/policy"
)

func with(o api.Options, r api.Request) api.Request {
	r.Options = o
	return inMode(api.Build, r)
}

func TestLimitsMayBeLoweredAndNotRaised(t *testing.T) {
	r := newRig(t)
	for _, stage := range []string{"build", "run"} {
		for key, value := range map[string]string{"cpus": "3", "memory": "5GiB", "pids": "257", "disk": "2GiB", "log": "9MiB", "timeout": "61s"} {
			r.refused(request("a", cKeys+"limits: {"+stage+": {"+key+": "+value+"}}"), "demo/kbench.yaml: limits."+stage+"."+key+" is ", "the server allows")
		}
	}
	r.refused(request("a", cKeys+"limits: {run: {stack: 1GiB}}"), "limits.run.stack is 1GiB, and the server allows 256MiB")
	r.judge("ann", with(api.Options{}, request("a", cKeys+"limits: {run: {memory: 2GiB, timeout: 1s}}")))
	if got := r.lastTerms().Policy.Limits.Run; got.Timeout != time.Second || got.Memory != 2<<30 {
		t.Errorf("got %+v", got)
	}
	// A built-in policy gives torch more.
	r.judge("ann", with(api.Options{}, request("a", torchKeys+"limits: {run: {memory: 8GiB}}")))
	r.refused(request("a", torchKeys+"limits: {run: {memory: 9GiB}}"), "the server allows 8GiB")
}

func TestIsolationMayBeStrengthenedAndNotWeakened(t *testing.T) {
	ownFile := writePolicy(t, "limits: {run: {memory: 1GiB}}\nnetwork: {build: [files.example.com]}")
	otherFile := writePolicy(t, "")
	type try struct {
		options api.Options
		keys    string
		want    string // the policy and the runtime, or else a phrase of the refusal
	}
	for name, c := range map[string]struct {
		owner func(*Options)
		tries []try
	}{
		"default": {func(*Options) {}, []try{
			{want: "default runc"},
			{keys: "policy: strict", want: "strict runsc"},
			{options: api.Options{Runtime: "runsc"}, want: "default runsc"},
			{options: api.Options{Policy: "default"}, keys: "policy: strict", want: "default runc"},
			{options: api.Options{Policy: otherFile}, want: "does not offer the policy"},
			{options: api.Options{Policy: "lax"}, want: "unknown policy"},
			{options: api.Options{Runtime: "/bin/sh"}, want: "unknown runtime"},
		}},
		"strict": {func(o *Options) { o.Run.Configured.Policy = "strict" }, []try{
			{want: "strict runsc"},
			{keys: "policy: default", want: `does not offer the policy "default", in which limits.build.memory is 4GiB`},
			{options: api.Options{Policy: "default"}, want: "does not offer the policy"},
			{options: api.Options{Runtime: "runc"}, want: "does not offer runc"},
		}},
		"runsc": {func(o *Options) { o.Run.Chosen.Runtime = "runsc" }, []try{
			{keys: "policy: default", want: "default runsc"},
			{options: api.Options{Runtime: "runc"}, want: "does not offer runc"},
		}},
		"a file": {func(o *Options) { o.Run.Chosen.Policy = ownFile }, []try{
			{want: ownFile + " runc"},
			{options: api.Options{Policy: ownFile}, want: ownFile + " runc"},
			{keys: "policy: strict", want: "strict runsc"},
			{keys: "policy: default", want: "limits.run.memory is 2GiB, and the server allows 1GiB"},
			{keys: "policy: " + otherFile, want: "does not offer the policy"},
			{keys: "policy: ./own.yaml", want: "does not offer the policy"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.owner)
			for _, try := range c.tries {
				sent := with(try.options, request("a", cKeys+try.keys, api.Files{"demo/own.yaml": text("version: 1")}))
				if _, runtime, _ := strings.Cut(try.want, " "); runtime != policy.Runc && runtime != policy.Runsc {
					r.refused(sent, try.want)
					continue
				}
				r.judge("ann", sent)
				got := r.lastTerms().Policy
				equal(t, "isolation", []string{got.Name + " " + got.Runtime}, try.want)
			}
		})
	}
}

func TestOnlyOfferedToolchainsImagesAndDevicesAreUsed(t *testing.T) {
	a, b, other := newToolchain(t), newToolchain(t), newToolchain(t)
	r := newRig(t, func(o *Options) {
		o.Run.Toolchains, o.Images, o.Device = []string{a, b}, []string{"images.example.com/gcc:14"}, "cpu"
	})
	for _, c := range []struct {
		options []string
		keys    string
		want    []string
	}{
		{nil, "", []string{a, b}},
		{[]string{b + "/"}, "", []string{b}},
		{nil, "toolchains: [" + b + "]", []string{b, a}},
		{[]string{b, b}, "toolchains: [" + a + ", " + b + "]", []string{b, a}},
	} {
		r.judge("ann", with(api.Options{Toolchains: c.options}, request("a", cKeys+c.keys)))
		equal(t, "toolchains", r.lastTerms().Toolchains, c.want...)
	}
	for _, path := range []string{other, a + "/bin", a + "/..", "/"} {
		r.refused(with(api.Options{Toolchains: []string{path}}, request("a", cKeys)), "does not offer the toolchain", "it offers "+a+", "+b)
	}
	r.judge("ann", with(api.Options{}, request("a", cKeys+"image: images.example.com/gcc:14")))
	equal(t, "image", []string{r.lastTerms().Request.Image}, "images.example.com/gcc:14")
	r.refused(request("a", cKeys+"image: images.example.com/gcc:13"), "does not offer the image", "host, images.example.com/gcc:14")
	r.refused(request("a", cKeys+"image: own.tar", api.Files{"demo/own.tar": {}}), "does not offer the image")

	if got := r.judge("ann", request("a", torchKeys+"device: gpu")).Record; got.GPU != nil {
		t.Errorf("it ran on %+v", got.GPU)
	}
	r.refused(with(api.Options{Device: "gpu"}, request("a", torchKeys)), "judges only on the CPU")
	r.refused(request("a", strings.Replace(cKeys, "language: c", "language: cuda", 1)), "judges only on the CPU")
}

func TestTheOwnersDeviceSparesALanguageThatHasNoChoice(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Device = "gpu" })
	if c, torch := r.judge("ann", request("a", cKeys)).Record, r.judge("ann", request("a", torchKeys)).Record; c.GPU != nil || torch.GPU == nil {
		t.Errorf("C ran on %v, and torch on %v", c.GPU, torch.GPU)
	}
}

func TestDescribeDoesNotSayWhereSecretsAre(t *testing.T) {
	path := writePolicy(t, "network: {setup: [files.example.com]}\nsecrets: [{url: https://files.example.com, env: OWNERS_TOKEN}]")
	r := newRig(t, func(o *Options) { o.Run.Chosen.Policy = path })
	described := encode(r.judge("ann", inMode(api.Describe, request("a", cKeys))))
	if strings.Contains(described, "OWNERS_TOKEN") || !strings.Contains(described, "files.example.com") {
		t.Errorf("got %s", described)
	}
}

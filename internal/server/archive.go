package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/store"
)

// The endings of a job's files. Each holds two lines of JSON: the ticket, then an api.Request or an api.Job.
const (
	requestSuffix = ".request"
	answerSuffix  = ".answer"
)

const maxUnstored = 1024

// entry is a job with its answer.
type entry struct {
	ticket
	Answer api.Job
}

// archive keeps requests and answers on disk, so that the server's memory does not grow with them.
//
// A job finishes in three steps: its answer is written, its record joins the history, and its request is
// removed. A server that finds both files takes the steps that are left. Calls for one job must not overlap.
type archive struct {
	folder *folder
	warn   func(format string, args ...any)
	// unstored has the failures of the jobs whose answers the disk did not take.
	unstored *lru.Cache[key, entry]

	// recording is held over the last two steps, so that a crash leaves only the history's last line in doubt.
	recording sync.Mutex
	history   *store.History // nil without Options.Out

	mu   sync.Mutex
	kept retention
}

// openArchive also returns the unfinished jobs, oldest first.
func openArchive(o Options) (*archive, []*job, error) {
	a := &archive{warn: o.Warn, kept: retention{limits: o.Limits, callers: map[string]*holding{}}}
	a.unstored, _ = lru.New[key, entry](maxUnstored) // only a size below 1 fails
	var err error
	if o.Out == "" {
		a.folder, err = temporaryFolder(o.Scratch)
		return a, nil, err
	}
	if a.history, err = store.OpenHistory(o.Out); err != nil {
		return nil, nil, err
	}
	if a.folder, err = durableFolder(a.history.JobsDir()); err != nil {
		return nil, nil, errors.Join(err, a.history.Close())
	}
	unfinished, err := a.restore()
	if err != nil {
		return nil, nil, errors.Join(fault.Host("make room or fix the folder", "cannot take up the jobs in %q: %w", o.Out, err), a.close())
	}
	return a, unfinished, nil
}

func (a *archive) close() error {
	if a.history == nil {
		return a.folder.close()
	}
	return errors.Join(a.folder.close(), a.history.Close())
}

// restore reads what the last server left.
func (a *archive) restore() (unfinished []*job, err error) {
	files, err := a.folder.list()
	if err != nil {
		return nil, err
	}
	var answered []entry
	for _, file := range files {
		var t ticket
		if err := a.folder.read(file.name, &t); err != nil || !isFileOf(t, file.name) {
			a.warn("ignoring %q among the stored jobs, as it is damaged or is not kbench's", file.name)
			continue
		}
		if strings.HasSuffix(file.name, answerSuffix) {
			a.kept.add(t.Caller, t.key(), file.size)
		} else if e, err := a.answer(t.Caller, t.ID); err == nil && e.Accepted.Equal(t.Accepted) {
			answered = append(answered, e)
		} else {
			unfinished = append(unfinished, newJob(t, file.size))
		}
	}
	slices.SortStableFunc(unfinished, func(x, y *job) int { return x.Accepted.Compare(y.Accepted) })
	// All are compared with the history's last line before any is added to it.
	var unrecorded []entry
	for _, e := range answered {
		if !hasVerdict(e.Answer) || !a.history.EndsWith(e.served()) {
			unrecorded = append(unrecorded, e)
		} else if err := a.folder.remove(e.key().String() + requestSuffix); err != nil {
			return nil, err
		}
	}
	for _, e := range unrecorded {
		if err := a.record(e); err != nil {
			return nil, err
		}
	}
	return unfinished, nil
}

func isFileOf(t ticket, name string) bool {
	suffix, named := strings.CutPrefix(name, t.key().String())
	return named && (suffix == requestSuffix || suffix == answerSuffix)
}

// accept stores a request, and then drops any earlier answer to it.
func (a *archive) accept(t ticket, request []byte) error {
	if _, err := a.folder.write(t.key().String()+requestSuffix, t, request); err != nil {
		return a.explain(err)
	}
	a.dropAnswer(t.Caller, t.key())
	return nil
}

func (a *archive) dropAnswer(caller string, k key) {
	a.unstored.Remove(k)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.folder.remove(k.String()+answerSuffix) == nil {
		a.kept.remove(caller, k)
	}
}

func (a *archive) request(t ticket) (r api.Request, err error) {
	err = a.folder.read(t.key().String()+requestSuffix, new(ticket), &r)
	return r, err
}

// answer returns a finished job.
func (a *archive) answer(caller, id string) (entry, error) {
	k := keyOf(caller, id)
	if e, ok := a.unstored.Get(k); ok {
		return e, nil
	}
	var e entry
	switch err := a.folder.read(k.String()+answerSuffix, &e.ticket, (*storedJob)(&e.Answer)); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errDamaged):
		return entry{}, fault.Usage("send the job again", "%w: %.256q", ErrUnknown, id)
	case err != nil:
		return entry{}, a.explain(err)
	}
	return e, nil
}

// storedJob reads back as it was written. A policy would otherwise become a map, and lose the order of its keys.
type storedJob api.Job

func (j *storedJob) UnmarshalJSON(text []byte) error {
	if err := json.Unmarshal(text, (*api.Job)(j)); err != nil || j.Run == nil {
		return err
	}
	j.Run.Policy = new(json.RawMessage)
	return json.Unmarshal(text, (*api.Job)(j))
}

// finish stores an answer, and returns what the caller is to be told: a failure, if it could not be stored.
func (a *archive) finish(e entry) api.Job {
	var size int64
	text, err := json.Marshal(e.Answer)
	if err == nil {
		size, err = a.folder.write(e.key().String()+answerSuffix, e.ticket, append(text, '\n'))
	}
	if err != nil {
		if err = a.explain(err); e.Answer.State != api.Cancelled {
			e.Answer = answerOf(e.ID, api.Outcome{}, err)
		}
		a.unstored.Add(e.key(), e)
		_ = a.folder.remove(e.key().String() + requestSuffix) // if it stays, the next server runs it
		return e.Answer
	}
	if err := a.record(e); err != nil {
		a.warn("cannot add the record of %q to the results, which the next start will do: %v", e.ID, err)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept.add(e.Caller, e.key(), size)
	for _, old := range a.kept.trim() {
		_ = a.folder.remove(old.String() + answerSuffix) // if it stays, the next server counts it
	}
	return e.Answer
}

// record takes a finished job's last two steps.
func (a *archive) record(e entry) error {
	a.recording.Lock()
	defer a.recording.Unlock()
	if a.history != nil && hasVerdict(e.Answer) {
		if err := a.history.Append(e.served()); err != nil {
			return err
		}
	}
	return a.folder.remove(e.key().String() + requestSuffix)
}

// hasVerdict is false for a build that succeeded, among others.
func hasVerdict(answer api.Job) bool { return cmp.Or(answer.Record, new(report.Record)).Verdict != "" }

func (e entry) served() store.Served {
	return store.Served{Caller: e.Caller, Job: e.ID, Record: *e.Answer.Record}
}

// explain tells the owner the cause, and keeps the server's paths from the caller.
func (a *archive) explain(err error) error {
	a.warn("cannot store or read a job: %v", err)
	return fault.Host("send the job again later, and tell the server's owner, whose log has the cause", "the server's disk failed or is full")
}

package server

import "slices"

// retention chooses which answers are forgotten: the oldest of the caller that holds the most.
// So nobody loses an answer to a caller that holds more. It does no I/O, and has no lock of its own.
type retention struct {
	limits  Limits
	callers map[string]*holding
	total   load
}

// holding is one caller's answers, oldest first.
type holding struct {
	answers []keptAnswer
	bytes   int64
}

type keptAnswer struct {
	key  key
	size int64
}

func (r *retention) add(caller string, k key, size int64) {
	h := r.callers[caller]
	if h == nil {
		h = &holding{}
		r.callers[caller] = h
	}
	h.answers, h.bytes = append(h.answers, keptAnswer{k, size}), h.bytes+size
	r.total = load{r.total.jobs + 1, r.total.bytes + size}
}

func (r *retention) remove(caller string, k key) {
	h := r.callers[caller]
	if h == nil {
		return
	}
	i := slices.IndexFunc(h.answers, func(a keptAnswer) bool { return a.key == k })
	if i < 0 {
		return
	}
	size := h.answers[i].size
	h.answers, h.bytes = slices.Delete(h.answers, i, i+1), h.bytes-size
	r.total = load{r.total.jobs - 1, r.total.bytes - size}
	if len(h.answers) == 0 {
		delete(r.callers, caller)
	}
}

// trim removes answers until the rest are within the limits, and returns them.
func (r *retention) trim() (removed []key) {
	for r.total.jobs > r.limits.Kept || r.total.bytes > r.limits.KeptBytes {
		var largest string
		var most int64
		for caller, h := range r.callers {
			amount := h.bytes
			if r.total.jobs > r.limits.Kept {
				amount = int64(len(h.answers))
			}
			if amount > most {
				largest, most = caller, amount
			}
		}
		oldest := r.callers[largest].answers[0].key
		r.remove(largest, oldest)
		removed = append(removed, oldest)
	}
	return removed
}

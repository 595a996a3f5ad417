package server

// Forget frees the id of a finished job, so that it can be judged afresh. Its record stays in the history.
// An unfinished job is left alone.
func (q *Queue) Forget(caller, id string) {
	k := keyOf(caller, id)
	defer q.lock(k)()
	if q.unfinished(caller, id) == nil {
		q.archive.dropAnswer(caller, k)
	}
}

func (a *archive) dropAnswer(caller string, k key) {
	a.unstored.Remove(k)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.folder.remove(k.String()+answerSuffix) == nil {
		a.kept.remove(caller, k)
	}
}

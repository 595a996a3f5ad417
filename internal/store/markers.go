package store

import "github.com/kbench-dev/kbench/internal/events"

// Markers are the files by which a run's folder is known.
var Markers = []string{ResultsFile, RunFile, ShardFile, events.FileName}

//go:build linux

package runner

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/disk"
	"github.com/berth-scheduler/berth/pkg/model"
)

const (
	journalVersion = 1
	// journalSlackBytes is how far the file may outgrow twice its live records before it is compacted.
	journalSlackBytes = 8 << 20
)

// record is what the journal keeps of a task.
type record struct {
	Status
	// Pipe is what the task's stdout and stderr link to in /proc.
	Pipe      string       `json:"pipe,omitempty"`
	Guard     []string     `json:"guard,omitempty"`
	Container containerRef `json:"container,omitzero"`
	// Cause and Detail go into the task's exit.
	Cause  model.ReasonCode `json:"cause,omitempty"`
	Detail string           `json:"detail,omitempty"`
}

// status is what the agent is told. It changes only with the start and the end, as the agent reports each change.
func (r *record) status() Status {
	status := r.Status
	if status.Ended == 0 {
		status.Exit, status.Unclean = cluster.Exit{}, false
	}
	if status.Started == 0 || status.Ended != 0 {
		status.Trace = Trace{}
	}
	return status
}

// journalHeader is the first line.
type journalHeader struct {
	Version int    `json:"version"`
	Boot    string `json:"boot"`
	Epoch   uint64 `json:"epoch,omitempty"`
}

// change is any later line.
type change struct {
	Mark   Mark    `json:"mark,omitzero"`
	Task   *record `json:"task,omitempty"`
	Forget []Key   `json:"forget,omitempty"`
	// Closed follows a sync, and ends a journal that lacks nothing.
	Closed bool `json:"closed,omitempty"`
}

// journal is the state of every task that the cluster may still ask about, as a file of JSON lines.
//
// A line is written before what it records is done, but is synced only later.
// So no crash of a process loses one, and a crash of the machine may. That shows
// as a journal of another boot that was never closed, and raises the epoch.
type journal struct {
	path   string
	header journalHeader
	// rebooted means that no process in the loaded records can still exist.
	rebooted bool
	marks    map[string]Mark
	tasks    map[Key]record

	file        *os.File
	size, limit int
	// behind is why the file lacks some changes. Only a rewrite clears it.
	behind error
}

// loadJournal reads the file, if there is one. It takes changes after a rewrite.
func loadJournal(path, boot string) (*journal, error) {
	j := &journal{path: path, marks: map[string]Mark{}, tasks: map[Key]record{}, behind: errors.New("the journal is not open")}
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		j.header = journalHeader{Version: journalVersion, Boot: boot}
		return j, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	first, rest, _ := bytes.Cut(content, []byte("\n"))
	if err := json.Unmarshal(first, &j.header); err != nil {
		return nil, fmt.Errorf("the journal's first line is damaged: %w", err)
	}
	if j.header.Version != journalVersion {
		return nil, fmt.Errorf("the journal has format %d, and this Berth reads %d", j.header.Version, journalVersion)
	}
	closed, damaged := false, false
	for line := range bytes.Lines(rest) {
		var c change
		if json.Unmarshal(line, &c) == nil {
			j.apply(c)
		} else if whole := line[len(line)-1] == '\n'; whole {
			// A torn last line is harmless, as nothing was done on the strength of it.
			damaged = true
		}
		closed = c.Closed
	}
	j.rebooted, j.header.Boot = j.header.Boot != boot, boot
	if damaged || j.rebooted && !closed {
		j.header.Epoch++
	}
	return j, nil
}

func (j *journal) apply(c change) {
	if c.Mark.Node != "" {
		j.marks[c.Mark.Node] = c.Mark
	}
	if c.Task != nil {
		j.tasks[c.Task.Key] = *c.Task
	}
	for _, key := range c.Forget {
		delete(j.tasks, key)
	}
}

// add applies a change in memory, and says whether the file has it too.
func (j *journal) add(c change) error {
	j.apply(c)
	if j.behind != nil {
		return j.behind
	}
	line, err := json.Marshal(c)
	if err == nil {
		_, err = j.file.Write(append(line, '\n'))
	}
	j.size += len(line) + 1
	j.behind = err
	return err
}

// wantsRewrite reports whether the file is behind, or mostly dead lines.
func (j *journal) wantsRewrite() bool { return j.behind != nil || j.size > j.limit }

// rewrite replaces the file with one that has the present state alone.
func (j *journal) rewrite() error {
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	err := encoder.Encode(j.header)
	for _, mark := range j.marks {
		err = errors.Join(err, encoder.Encode(change{Mark: mark}))
	}
	for _, task := range j.tasks {
		err = errors.Join(err, encoder.Encode(change{Task: &task}))
	}
	if j.file != nil {
		_ = j.file.Close()
	}
	if err == nil {
		err = disk.Replace(j.path, content.Bytes())
	}
	if err == nil {
		j.file, err = os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	j.size, j.limit, j.behind = content.Len(), 2*content.Len()+journalSlackBytes, err
	return err
}

// close returns nil once every change is on disk.
func (j *journal) close() error {
	if j.behind == nil {
		j.behind = j.file.Sync()
	}
	if j.add(change{Closed: true}) == nil {
		j.behind = errors.Join(j.file.Sync(), j.file.Close())
	}
	return j.behind
}

func (j *journal) snapshot() Snapshot {
	snapshot := Snapshot{Epoch: j.header.Epoch}
	for _, mark := range j.marks {
		snapshot.Marks = append(snapshot.Marks, mark)
	}
	for _, task := range j.tasks {
		snapshot.Tasks = append(snapshot.Tasks, task.status())
	}
	return snapshot
}

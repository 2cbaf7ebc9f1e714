//go:build linux

package nodeagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/inotify"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/output"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

const (
	// maxOutputWait is well inside the two minutes for which the broker lets an agent answer a request.
	maxOutputWait = 90 * time.Second
	// unwatchedWait is how often output is looked at while it has no inotify watch.
	unwatchedWait     = 500 * time.Millisecond
	maxOutputRequests = 10_000
)

// outputServer answers requests for output, each in a goroutine of its own.
type outputServer struct {
	log zerolog.Logger
	// watcher is nil if the system would not give one.
	watcher *inotify.Watcher
	slots   chan struct{}
}

func newOutputServer(log zerolog.Logger) *outputServer {
	watcher, err := inotify.New()
	if err != nil {
		log.Warn().Err(err).Msg("followed output will lag; raise fs.inotify.max_user_instances")
	}
	return &outputServer{log: log, watcher: watcher, slots: make(chan struct{}, maxOutputRequests)}
}

func (s *outputServer) close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
}

func (s *outputServer) accept(ctx context.Context, n *node, msg *nats.Msg) {
	respond := func(reply nodelink.OutputReply) {
		if n.isTaken() {
			// The agent that has the name answers.
			return
		}
		data, err := json.Marshal(reply)
		if err == nil {
			err = msg.Respond(data)
		}
		if err != nil {
			s.log.Debug().Err(err).Msg("cannot answer a request for output")
		}
	}
	var request nodelink.OutputRequest
	if err := json.Unmarshal(msg.Data, &request); err != nil {
		respond(nodelink.OutputReply{Error: "cannot read the request: " + err.Error()})
		return
	}
	if request.Offset < 0 {
		respond(nodelink.OutputReply{Error: fmt.Sprintf("the offset %d is negative", request.Offset)})
		return
	}
	select {
	case s.slots <- struct{}{}:
		go func() {
			defer func() { <-s.slots }()
			if reply := s.await(ctx, n, request); ctx.Err() == nil {
				respond(reply)
			}
		}()
	default:
		respond(nodelink.OutputReply{Error: fmt.Sprintf("the agent already has %d requests for output", maxOutputRequests)})
	}
}

// await returns as soon as there is something to say, or the request's wait is over.
func (s *outputServer) await(ctx context.Context, n *node, request nodelink.OutputRequest) nodelink.OutputReply {
	changed, written := make(chan struct{}, 1), make(chan struct{}, 1)
	defer n.addReader(request.Task, changed)()
	deadline := time.Now().Add(min(time.Duration(request.Wait), maxOutputWait))
	// The watch is renewed after each wake-up, since rotation makes the path another file's.
	var unwatch func()
	stopWatching := func() {
		if unwatch != nil {
			unwatch()
		}
		unwatch = nil
	}
	defer stopWatching()
	for {
		var unwatched <-chan time.Time
		// The task is looked at before the file, so that the size of an ended one is final.
		key, known, ended := n.lookUp(request.Task)
		path := runner.OutputPath(n.agent.dataDir, key)
		reply, err := readOutput(path, request.Offset)
		exists := !errors.Is(err, fs.ErrNotExist)
		if exists && err != nil {
			return nodelink.OutputReply{Error: "cannot read the output: " + err.Error()}
		}
		if !known && len(changed) > 0 {
			// The file may be that of a task that has only now arrived.
			<-changed
			continue
		}
		reply.Ended, reply.Unknown = ended || !known && exists, !known && !exists
		if len(reply.Data) > 0 || reply.Ended || !time.Now().Before(deadline) {
			return reply
		}
		if exists && unwatch == nil {
			if unwatch, err = s.watch(path, written); err == nil {
				// Look again, for what was written before the watch began.
				continue
			}
		}
		// A container's file is made, and tells of its pull, with no change in the task.
		if unwatch == nil && known && time.Until(deadline) > unwatchedWait {
			unwatched = time.After(unwatchedWait)
		}
		select {
		case <-changed:
		case <-written:
			stopWatching()
		case <-unwatched:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
			return reply
		}
	}
}

func (s *outputServer) watch(path string, written chan<- struct{}) (cancel func(), err error) {
	if s.watcher == nil {
		return nil, errors.ErrUnsupported
	}
	return s.watcher.Watch(path, unix.IN_MODIFY|unix.IN_ATTRIB, written)
}

func readOutput(path string, offset int64) (nodelink.OutputReply, error) {
	piece, err := output.Read(path, offset, nodelink.MaxOutputBytes)
	return nodelink.OutputReply{Data: piece.Data, Skipped: max(piece.Offset-offset, 0), Size: piece.Size}, err
}

func (n *node) lookUp(id cluster.TaskID) (key runner.Key, known, ended bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	key = n.key(id)
	t := n.tasks[key]
	return key, t != nil, t != nil && t.Ended != 0
}

func (n *node) isTaken() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.standing == taken
}

func (n *node) addReader(id cluster.TaskID, changed chan struct{}) (remove func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.readers[id] == nil {
		n.readers[id] = map[chan struct{}]bool{}
	}
	n.readers[id][changed] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if delete(n.readers[id], changed); len(n.readers[id]) == 0 {
			delete(n.readers, id)
		}
	}
}

//go:build linux

package nodeagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/internal/nodelink"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/inotify"
	"github.com/berth-scheduler/berth/services/nodeagent/internal/runner"
)

const (
	// maxOutputWait is well inside the two minutes for which the broker lets an agent answer a request.
	maxOutputWait = 90 * time.Second
	// unwatchedWait cuts a wait short when the system has no inotify watch to spare. The reader then asks again.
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
	watching := false
	for {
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
		if exists && !watching {
			watching = true
			if cancel, err := s.watch(path, written); err == nil {
				defer cancel()
			} else if time.Until(deadline) > unwatchedWait {
				deadline = time.Now().Add(unwatchedWait)
			}
			// Look again, for what was written before the watch began.
			continue
		}
		select {
		case <-changed:
		case <-written:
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
	return s.watcher.Watch(path, unix.IN_MODIFY, written)
}

func readOutput(path string, offset int64) (nodelink.OutputReply, error) {
	file, err := os.Open(path)
	if err != nil {
		return nodelink.OutputReply{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nodelink.OutputReply{}, err
	}
	data := make([]byte, min(max(info.Size()-offset, 0), nodelink.MaxOutputBytes))
	read, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return nodelink.OutputReply{Data: data[:read], Size: info.Size()}, err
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

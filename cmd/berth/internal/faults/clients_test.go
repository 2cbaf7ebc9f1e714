package faults

import (
	"fmt"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// request is what a user wants done once. It is sent again, with the same key, until it is acknowledged.
type request struct {
	key string
	// build makes the proposal for one sending.
	build func(cluster.Request) cluster.Proposal
	// then, if set, is given the receipt.
	then func(cluster.Receipt)
	// content is set for a client that asks no further once it is told that its request is stored.
	content bool

	acknowledged bool
	// answers counts the log's answers to its sendings, and effect is the receipt of the one that was carried out.
	answers int
	effect  *cluster.Receipt
}

type clients struct {
	requests []*request
	// bySending finds a request by the id of any of its sendings.
	bySending map[string]*request
	workload
}

func (w *world) ask(build func(cluster.Request) cluster.Proposal, then func(cluster.Receipt)) {
	r := &request{key: fmt.Sprint("key-", len(w.clients.requests)), build: build, then: then, content: then == nil && w.chance(30)}
	w.clients.requests = append(w.clients.requests, r)
	var try func()
	try = func() {
		if r.acknowledged {
			return
		}
		w.after(w.between(second, 10*second), try)
		in := oneOf(w, w.intakes...)
		in.carry(func() { in.life.do(func() { in.serve(r) }) })
	}
	try()
}

// intake stands in for services/intake/write.go.
type intake struct {
	*process
	replica *replica
	// awaited has the sendings that this process has yet to see answered.
	awaited map[string]*request
}

func (in *intake) run(life *scope) {
	in.replica, in.awaited = life.follow(), map[string]*request{}
	in.replica.applied = func(commit *cluster.Commit) {
		for _, record := range commit.Records {
			if answer, ok := record.Event.(*cluster.RequestAnswered); ok && in.awaited[answer.Request] != nil {
				in.acknowledge(in.awaited[answer.Request], &answer.Receipt)
				delete(in.awaited, answer.Request)
			}
		}
		// A query looks at the state as of this process's clock.
		in.replica.state.Advance(in.clock())
	}
}

func (in *intake) serve(r *request) {
	header := cluster.Request{ID: fmt.Sprint("sending-", len(in.clients.bySending)), User: "ann", Bootstrap: model.Admin, Digest: cluster.HashOf(r.key)}
	if in.flaw != noKeys {
		header.Key = cluster.HashOf("ann", r.key)
	}
	if receipt, repeated := in.replica.state.Repeat(&header, in.clock()); repeated {
		in.acknowledge(r, &receipt)
		return
	}
	in.clients.bySending[header.ID], in.awaited[header.ID] = r, r
	if r.content && in.flaw == acknowledgesBeforeStoring {
		in.acknowledge(r, nil)
	}
	// It does not wait long for the broker, and leaves the rest to the client.
	storing := in.life.child()
	storing.later(in.between(second, 5*second), func() { storing.ended = true })
	storing.propose([]cluster.Proposal{r.build(header)}, func() {
		if r.content {
			in.acknowledge(r, nil)
		}
	})
}

// acknowledge without a receipt says only that the request is stored.
func (in *intake) acknowledge(r *request, receipt *cluster.Receipt) {
	in.carry(func() {
		if receipt != nil {
			in.judge.receipted(r, receipt)
		}
		first := !r.acknowledged
		if r.acknowledged = true; first && r.then != nil {
			r.then(*receipt)
		}
	})
}

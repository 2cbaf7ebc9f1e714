package config

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/bus"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/model"
	"github.com/berth-scheduler/berth/services/nodeagent"
)

// Agent is agent.yaml.
type Agent struct {
	// NATS is the broker's URLs. Only those of berth dev carry credentials.
	NATS string `json:"nats"`
	// CA vouches for the broker and the API. It is a path, or PEM text.
	CA string `json:"ca,omitempty"`
	// API has the URLs of intakes. With them the agent enrols, and has an identity of its own.
	API           []string `json:"api,omitempty"`
	JoinToken     string   `json:"join_token,omitempty"`
	JoinTokenFile string   `json:"join_token_file,omitempty"`

	Tasks nodeagent.TaskSettings `json:"tasks,omitzero"`
	GPUs  nodeagent.GPUSettings  `json:"gpus,omitzero"`

	roots *x509.CertPool
}

// Validate returns every mistake in the file.
func (a *Agent) Validate() model.Problems {
	var ps model.Problems
	address := checkNATS(&ps, "nats", a.NATS)
	for i, url := range a.API {
		if err := client.CheckURL(url); err != nil {
			ps.Add(fmt.Sprintf("api[%d]", i), "give an intake's URL, such as https://berth.internal:7470", "%s", err)
		}
	}
	switch {
	case address.User != "" && len(a.API) > 0:
		ps.Add("nats", "take the user and password out of the URL", "an agent that enrols needs no other credentials")
	case a.JoinToken != "" && a.JoinTokenFile != "":
		ps.Add("join_token_file", "remove one of them", "join_token is given too")
	case len(a.API) == 0 && a.JoinToken+a.JoinTokenFile != "":
		ps.Add("api", "list the intakes' URLs", "a join token is of no use without it")
	}
	return slices.Concat(ps, a.Tasks.Validate().Under("tasks"), a.GPUs.Validate().Under("gpus"))
}

// Locate reads the CA, and makes the paths in a valid config relative to its directory.
func (a *Agent) Locate(dir string) (ps model.Problems) {
	a.roots, ps = readCA(a.CA, dir)
	if locate(dir, &a.JoinTokenFile); !strings.Contains(a.CA, "-----BEGIN ") {
		locate(dir, &a.CA)
	}
	return ps
}

// Target is the nodes' account of the broker.
func (a *Agent) Target() bus.Target { return bus.Target{URL: a.NATS, CA: a.roots} }

// Enrolment is nil for an agent that has credentials in its URL.
func (a *Agent) Enrolment() *nodeagent.Enrolment {
	if len(a.API) == 0 {
		return nil
	}
	return &nodeagent.Enrolment{API: client.Context{URL: a.API[0], OtherURLs: a.API[1:], CA: a.CA}, JoinToken: a.JoinToken, JoinTokenFile: a.JoinTokenFile}
}

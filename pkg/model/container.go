package model

import (
	"fmt"
	"strings"
)

// Container is how a task with an image is run.
type Container struct {
	// Entrypoint replaces the image's, to which the command is passed. [""] removes it.
	Entrypoint []string `json:"entrypoint,omitempty"`
	// User is a name or a uid, and optionally a group, as in 1000:1000. It is the image's by default.
	User string `json:"user,omitempty"`
	// SharedMemory is the size of /dev/shm.
	SharedMemory Size `json:"shared_memory,omitempty"`
	// Pull is PullMissing by default.
	Pull PullPolicy `json:"pull,omitempty"`
	// PullSecret names the Secret that opens the image's registry.
	PullSecret string `json:"pull_secret,omitempty"`
	// Privileged gives the container all of the node's devices and capabilities.
	Privileged *bool `json:"privileged,omitempty"`
}

// IsPrivileged may be asked of nil.
func (c *Container) IsPrivileged() bool { return c != nil && c.Privileged != nil && *c.Privileged }

// PullPolicy says when an image is fetched from its registry.
type PullPolicy string

// The pull policies.
const (
	PullMissing PullPolicy = "missing"
	PullAlways  PullPolicy = "always"
	PullNever   PullPolicy = "never"
)

const maxImageLength = 512

var (
	// imageReference is [registry/]path[:tag][@digest]. The engine has the last word.
	imageReference = newPattern(`^((\[[0-9a-fA-F:]+\]|[A-Za-z0-9][A-Za-z0-9.-]*)(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?$`)
	containerUser  = newPattern(`^[\w][\w.-]{0,63}(:[\w][\w.-]{0,63})?$`)
)

func (j *JobSpec) checkContainer(ps *Problems) {
	if j.Image != "" && (len(j.Image) > maxImageLength || !imageReference.matches(j.Image)) {
		ps.Add("image", "give a lower-case name with an optional tag, as in trainer:1.4", "%q is not an image", j.Image)
	}
	c := j.Container
	if c == nil {
		return
	}
	if j.Image == "" && j.Definition == "" {
		ps.Add("container", "give an image, or remove it", "the task has no image, so it runs as a plain process")
	}
	if len(strings.Join(c.Entrypoint, " ")) > maxTaskBytes {
		ps.Add("container.entrypoint", "put long input in a file", "it takes more than %d bytes", maxTaskBytes)
	}
	for i, argument := range c.Entrypoint {
		ps.checkText(fmt.Sprintf("container.entrypoint[%d]", i), argument)
	}
	if c.User != "" && !containerUser.matches(c.User) {
		ps.Add("container.user", "give a name or a uid, and optionally a group, as in 1000:1000", "%q is not a user", c.User)
	}
	if c.PullSecret != "" {
		ps.checkDottedName("container.pull_secret", c.PullSecret)
	}
	ps.checkSize("container.shared_memory", c.SharedMemory)
	if c.Pull != "" && c.Pull != PullMissing && c.Pull != PullAlways && c.Pull != PullNever {
		ps.Add("container.pull", "use missing, always or never", "%q is not a pull policy", c.Pull)
	}
}

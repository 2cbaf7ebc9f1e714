package cluster

// Privileges is a set of the things that an operator may keep from tasks.
type Privileges uint8

// The privileges. Requests in the inbox have these values.
const (
	Root Privileges = 1 << iota
	PlainProcesses
	HostMounts
	PrivilegedContainers
)

package model

import (
	"fmt"
	"math"
	"slices"
)

// Role is what a user may do. Each role may do all that those before it may.
type Role string

// The roles.
const (
	// Viewer reads, and looks after their own tokens.
	Viewer Role = "viewer"
	// Submitter also submits jobs, and looks after their own jobs, job definitions and services.
	Submitter Role = "submitter"
	// Admin may do anything.
	Admin Role = "admin"
)

var roles = []Role{Viewer, Submitter, Admin}

// Includes reports whether the role may do all that the other may. It is false if either is not a role.
func (r Role) Includes(other Role) bool {
	needed := slices.Index(roles, other)
	return needed >= 0 && slices.Index(roles, r) >= needed
}

// Hidden stands for each value in the environment of what belongs to another user.
const Hidden = "(hidden)"

// User is someone, or some program, that may hold tokens.
type User struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// UID and GID are what the user's tasks run as. Give both or neither.
	UID *int64 `json:"uid,omitempty"`
	GID *int64 `json:"gid,omitempty"`
	// Budgets are paths that the user may spend from, with all below them, in any policy.
	// Whoever has some may use no other budget, except one whose own Users name them.
	Budgets []string `json:"budgets,omitempty"`
}

// UnixID is who a task runs as.
type UnixID struct {
	UID int64 `json:"uid"`
	GID int64 `json:"gid"`
}

// String gives uid:gid.
func (id UnixID) String() string { return fmt.Sprintf("%d:%d", id.UID, id.GID) }

// Identity implements Resource.
func (u *User) Identity() (kind, name string) { return KindUser, u.Name }

// A user's name has no colon, which sets it apart from nodes and services in the audit.
var userName = newPattern(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,127}$`)

// maxUnixID leaves out the id with all bits set, which tells the kernel to change nothing.
const maxUnixID = math.MaxUint32 - 1

// Validate implements Resource.
func (u *User) Validate() Problems {
	var ps Problems
	const nameHint, roleHint = "use up to 128 letters, digits and . _ @ -, starting with a letter or digit", "use admin, submitter or viewer"
	if u.Name == "" {
		ps.Add("name", nameHint, "a name is required")
	} else if !userName.matches(u.Name) {
		ps.Add("name", nameHint, "%q is not a valid user name", u.Name)
	}
	if u.Role == "" {
		ps.Add("role", roleHint, "a role is required")
	} else if !slices.Contains(roles, u.Role) {
		ps.Add("role", roleHint, "%q is not a role", u.Role)
	}
	ps.checkUnixID("uid", u.UID, u.GID)
	ps.checkUnixID("gid", u.GID, u.UID)
	return ps
}

func (ps *Problems) checkUnixID(path string, id, other *int64) {
	if id == nil && other != nil {
		ps.Add(path, `give both, as "id NAME" prints them on a node`, "a uid and a gid go together")
	} else if id != nil && (*id < 0 || *id > maxUnixID) {
		ps.Add(path, fmt.Sprintf("give a number from 0 to %d", int64(maxUnixID)), "%d is out of range", *id)
	}
}

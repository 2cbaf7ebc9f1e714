package bus

import (
	"encoding/hex"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// ArchiveSubject is where a finished job's cluster.Archived is kept. It has the id, and a hash
// of the user and the name, so that the broker's index of subjects finds the job by either.
func ArchiveSubject(job *model.Job) string {
	if job.ArrayIndex != nil {
		return childPrefix + job.ID
	}
	return archivePrefix + job.ID + "." + nameToken(job.User, job.Name)
}

// ArchivedWithID matches the subject of one job.
func ArchivedWithID(id cluster.JobID) string {
	if _, isChild := id.Index(); isChild {
		return childPrefix + id.String()
	}
	return archivePrefix + id.String() + ".*"
}

// ArchivedWithName matches the subjects of a user's jobs that have a name.
func ArchivedWithName(user, name string) string { return archivePrefix + "*." + nameToken(user, name) }

func nameToken(user, name string) string {
	hash := cluster.HashOf(user, name)
	return hex.EncodeToString(hash[:])
}

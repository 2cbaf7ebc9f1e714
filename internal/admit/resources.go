package admit

import (
	"fmt"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
	"github.com/berth-scheduler/berth/pkg/model"
)

// Resources returns nil if all of the resources may be applied together.
func Resources(s *cluster.State, objects []model.Object) *cluster.Refusal {
	if len(objects) == 0 || slices.Contains(objects, model.Object{}) {
		return refuse(cluster.Invalid, "resources", "give at least one resource", "the list is empty, or has a null in it")
	}
	given := map[[2]string]int{}
	for _, object := range objects {
		kind, name := object.Identity()
		given[[2]string{kind, name}]++
	}
	var all model.Problems
	for i, object := range objects {
		ps := object.Validate()
		if kind, name := object.Identity(); given[[2]string{kind, name}] > 1 {
			ps.Add("name", "keep one of them", "duplicate name: the %s %q is given more than once", kind, name)
		}
		switch r := object.Resource.(type) {
		case *model.Fleet:
			ps.Add("kind", "pass it to berth dev or berth agent with --fleet", "a Fleet is not stored in the cluster")
		case *model.Queue:
			if r.Policy != "" && s.Policies[r.Policy] == nil && given[[2]string{model.KindPolicy, r.Policy}] == 0 {
				ps.Add("policy", "apply the policy first, or in the same file", "there is no policy %q", r.Policy)
			}
		case *model.Policy:
			for _, account := range s.LiveBudgetsMissingFrom(r) {
				ps.Add("budgets", "keep it as a leaf until they have finished, or cancel them",
					"the budget %q would be removed or split, and it has %s", account.Path, liveJobs(account.LiveJobs))
			}
		}
		all = append(all, ps.Under(fmt.Sprintf("resources[%d]", i))...)
	}
	if len(all) > 0 {
		return &cluster.Refusal{Code: cluster.Invalid, Problems: all}
	}
	return nil
}

// Deletion returns nil if the resource may be deleted.
func Deletion(s *cluster.State, kind, name string) *cluster.Refusal {
	if s.Resource(kind, name) == nil {
		return refuse(cluster.NotFound, "", "", "there is no %s %q", kind, name)
	}
	switch kind {
	case model.KindQueue:
		return queueDeletion(s, name)
	case model.KindPolicy:
		return policyDeletion(s, name)
	}
	return nil
}

func queueDeletion(s *cluster.State, name string) *cluster.Refusal {
	if name == model.DefaultQueue {
		return refuse(cluster.InUse, "", "apply it again to change it", "the queue %q always exists", name)
	}
	live := 0
	s.Jobs.Scan(func(_ cluster.JobID, j *cluster.Job) bool {
		if j.Spec.Queue == name && !j.State.Finished() {
			live++
		}
		return true
	})
	if live > 0 {
		return refuse(cluster.InUse, "", "wait for them, or cancel them", "the queue %q has %s", name, liveJobs(live))
	}
	return nil
}

func policyDeletion(s *cluster.State, name string) *cluster.Refusal {
	for _, r := range s.Resources(model.KindQueue) {
		if _, queue := r.Identity(); s.Queues[queue].Policy == name {
			return refuse(cluster.InUse, "", "apply the queue without it first", "the queue %q uses the policy %q", queue, name)
		}
	}
	if live := s.LiveBudgetsMissingFrom(&model.Policy{Name: name}); len(live) > 0 {
		return refuse(cluster.InUse, "", "wait for them, or cancel them", "the budget %q has %s", live[0].Path, liveJobs(live[0].LiveJobs))
	}
	return nil
}

func liveJobs(count int) string {
	if count == 1 {
		return "1 live job"
	}
	return fmt.Sprintf("%d live jobs", count)
}

package plan

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/internal/cluster"
)

// Reserve picks the nodes of each reservation, and keeps those that it has where it can. A reservation
// gets fewer than its count while too few are up, and none once it has closed.
//
// Open ones go first, then those bound to a zone, then the earliest. Among those for the same nodes, taking them by
// their start finds room for all whenever there is room at every instant. An open one that may be in any zone is moved
// out of the way of one that may not, but only if every reservation is then whole.
func Reserve(s *cluster.State, reservations []*cluster.Reservation, now cluster.Time) map[*cluster.Reservation][]*cluster.Node {
	inOrder := func(openFirst bool) (chosen map[*cluster.Reservation][]*cluster.Node, whole bool) {
		chosen = reserveInTurn(s, slices.SortedStableFunc(slices.Values(reservations), func(a, b *cluster.Reservation) int {
			return cmp.Or(First(openFirst && a.Start <= now, openFirst && b.Start <= now), First(a.Spec.Zone != "", b.Spec.Zone != ""), cmp.Compare(a.Start, b.Start))
		}), now)
		return chosen, !slices.ContainsFunc(reservations, func(r *cluster.Reservation) bool { return r.End > now && len(chosen[r]) < r.Spec.Count })
	}
	chosen, whole := inOrder(true)
	if !whole {
		if moved, whole := inOrder(false); whole {
			return moved
		}
	}
	return chosen
}

func reserveInTurn(s *cluster.State, ordered []*cluster.Reservation, now cluster.Time) map[*cluster.Reservation][]*cluster.Node {
	chosen, taken := map[*cluster.Reservation][]*cluster.Node{}, map[*cluster.Node][]*cluster.Reservation{}
	for _, r := range ordered {
		var candidates []*cluster.Node
		for _, g := range s.Groups {
			for _, n := range g.Nodes {
				if r.End > now && r.Suits(g) && n.Open() && !slices.ContainsFunc(taken[n], r.Overlaps) {
					candidates = append(candidates, n)
				}
			}
		}
		chosen[r] = bestFor(r, candidates, now)
		for _, n := range chosen[r] {
			taken[n] = append(taken[n], r)
		}
	}
	return chosen
}

func bestFor(r *cluster.Reservation, candidates []*cluster.Node, now cluster.Time) []*cluster.Node {
	type standing struct {
		own, wanted bool
		// free is when the contracts of its tasks end, if that is after the opening.
		free cluster.Time
		// stopped counts the tasks that may have to be stopped.
		stopped int
	}
	standings, inDomain := map[*cluster.Node]standing{}, map[int]int{}
	for _, n := range candidates {
		st := standing{own: slices.Contains(n.Reservations, r), wanted: slices.ContainsFunc(n.Reservations, r.Overlaps), free: max(r.Start, now)}
		for _, task := range n.Tasks {
			if a := task.Attempt; a.Stop == nil && !a.Job.Unbudgeted() {
				st.free, st.stopped = max(st.free, cmp.Or(a.Started, now).Add(a.Job.Contract)), st.stopped+1
			}
		}
		if standings[n] = st; st.own || !st.wanted {
			inDomain[n.Group.Domain]++
		}
	}
	better := func(a, b *cluster.Node) int {
		x, y := standings[a], standings[b]
		return cmp.Or(First(x.own, y.own), First(!x.wanted, !y.wanted), cmp.Compare(x.free, y.free),
			First(inDomain[a.Group.Domain] >= r.Spec.Count, inDomain[b.Group.Domain] >= r.Spec.Count), cmp.Compare(x.stopped, y.stopped), cmp.Compare(a.Ordinal, b.Ordinal))
	}
	slices.SortFunc(candidates, better)
	// A gang can use the nodes only if they are together, so the best node's zone goes before the others if it has enough.
	if len(candidates) > 0 && inDomain[candidates[0].Group.Domain] >= r.Spec.Count {
		home := candidates[0].Group.Domain
		near := func(n *cluster.Node) bool { return standings[n].own || n.Group.Domain == home && !standings[n].wanted }
		slices.SortStableFunc(candidates, func(a, b *cluster.Node) int { return First(near(a), near(b)) })
	}
	candidates = candidates[:min(len(candidates), r.Spec.Count)]
	slices.SortFunc(candidates, func(a, b *cluster.Node) int { return cmp.Compare(a.Ordinal, b.Ordinal) })
	return candidates
}

// First puts what is true before what is false.
func First(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

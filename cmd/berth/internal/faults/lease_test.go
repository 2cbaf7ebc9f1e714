package faults

import "slices"

// leaseLife is how long a leader's lease outlasts its last renewal.
const leaseLife = 2 * second

// role is a service's lease. A holder that has lost it learns so only later, and leads until then.
type role struct {
	*world
	holder     *candidate
	candidates []*candidate
}

// candidate is a process that is warm, and asks for the lease.
type candidate struct {
	*scope
	lead func(*scope)
	// deposed, if set, is called when a term has ended.
	deposed func()
	term    *scope
}

func (w *world) newRole() *role {
	r := &role{world: w}
	w.roles = append(w.roles, r)
	var watch func()
	watch = func() {
		if !r.held() {
			r.elect()
		}
		w.after(w.between(leaseLife/2, 2*leaseLife), watch)
	}
	watch()
	return r
}

func (r *role) held() bool { return r.holder != nil && !r.holder.term.over() && r.holder.active() }

func (r *role) stand(c *candidate) {
	if r.candidates = append(r.candidates, c); r.holder == nil {
		r.elect()
	}
}

// elect gives the lease to a standby, whatever has become of its holder.
func (r *role) elect() {
	r.candidates = slices.DeleteFunc(r.candidates, func(c *candidate) bool { return c.over() })
	able := slices.DeleteFunc(slices.Clone(r.candidates), func(c *candidate) bool { return !c.active() || c.term != nil })
	if len(able) == 0 {
		return
	}
	if old := r.holder; old != nil && !old.term.over() {
		r.seen["two leaders"]++
		r.depose(old)
	}
	next := oneOf(r.world, able...)
	r.note("%s has the lease", next.name)
	r.holder, next.term = next, next.child()
	next.lead(next.term)
}

// depose tells a leader at its first renewal that gets through.
func (r *role) depose(c *candidate) {
	c.term.later(r.between(0, oneOf(r.world, leaseLife/4, 5*leaseLife)), func() {
		call(c.term, func() bool { return true }, func(bool) {
			r.note("%s learns that it is deposed", c.name)
			if c.term.ended, c.term = true, nil; c.deposed != nil {
				c.deposed()
			}
		})
	})
}

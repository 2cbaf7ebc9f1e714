package model

const maxWeight = 1000 * One

// InstanceType holds facts about a type of node that its agents cannot know.
// A type needs no such resource to be used.
type InstanceType struct {
	Name string `json:"name"`
	// Weight is what one GPU-hour on this type costs a budget, in GPU-hours. It is 1 by default.
	Weight *Milli `json:"weight,omitempty"`
}

// Identity implements Resource.
func (t *InstanceType) Identity() (kind, name string) { return KindInstanceType, t.Name }

// Validate implements Resource.
func (t *InstanceType) Validate() Problems {
	var ps Problems
	ps.checkDottedName("name", t.Name)
	if t.Weight != nil && (*t.Weight <= 0 || *t.Weight > maxWeight) {
		ps.Add("weight", "give a number from 0.001 to "+maxWeight.String(), "%s is out of range", t.Weight)
	}
	return ps
}

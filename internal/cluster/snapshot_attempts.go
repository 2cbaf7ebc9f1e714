package cluster

import "github.com/berth-scheduler/berth/internal/fields"

func (c *stateCoder) attempt(a *Attempt) {
	fields.JSONValue(c.Coder, &a.Selection)
	fields.Pointers(c.Coder, &a.Tasks, c.task)
	fields.Int(c.Coder, &a.Rate)
	c.draws(&a.Draws)
	fields.Int(c.Coder, &a.Port)
	fields.List(c.Coder, &a.Backfilled, func(id *JobID) { fields.Int(c.Coder, id) })
	fields.Int(c.Coder, &a.Placed, &a.Started, &a.Ended)
	fields.JSON(c.Coder, &a.Stop)
	pastContract := a.standing == exposed
	if fields.Bool(c.Coder, &pastContract); c.Reading() && pastContract {
		a.standing = exposed
	}
	fields.Int(c.Coder, &a.Relay.Port)
	fields.String(c.Coder, &a.Relay.Key)
}

func (c *stateCoder) task(t *Task) {
	c.slot(&t.Slot)
	c.nodeRef(&t.Host)
	fields.Int(c.Coder, &t.Started, &t.Ended)
	fields.Int(c.Coder, &t.OutputBytes)
	var exit *Exit
	if t.Exit != (Exit{}) {
		exit = &t.Exit
	}
	if fields.JSON(c.Coder, &exit); c.Reading() && exit != nil {
		t.Exit = *exit
	}
	fields.JSON(c.Coder, &t.Use)
}

func (c *stateCoder) slot(slot *Slot) {
	c.Record(func() {
		fields.Word(c.Coder, &slot.Node)
		fields.List(c.Coder, &slot.GPUs, func(card *int) { fields.Int(c.Coder, card) })
		fields.Int(c.Coder, &slot.Share)
		fields.Int(c.Coder, &slot.CPUs)
		fields.Int(c.Coder, &slot.Memory)
	})
}

func (c *stateCoder) draws(draws *Draws) {
	fields.List(c.Coder, (*[]Draw)(draws), func(d *Draw) {
		c.limitRef(&d.Limit)
		fields.Int(c.Coder, &d.Amount)
	})
}

func (c *stateCoder) claim(claim *Claim) {
	fields.Int(c.Coder, &claim.Option)
	fields.List(c.Coder, &claim.Slots, c.slot)
	fields.Int(c.Coder, &claim.Rate)
	c.draws(&claim.Draws)
	c.earmarkRef(&claim.Earmark)
	fields.List(c.Coder, &claim.Victims, c.attemptID)
	fields.Int(c.Coder, &claim.Ready)
}

func (c *stateCoder) earmarkRef(earmark **Earmark) {
	c.earmarks.Ref(c.Coder, earmark, func(e *Earmark) {
		fields.Int(c.Coder, &e.Serial)
		c.jobRef(&e.Job)
		fields.Int(c.Coder, &e.Until)
		fields.Bool(c.Coder, &e.Lapsed)
	})
}

func (c *stateCoder) attemptID(id *AttemptID) {
	fields.Int(c.Coder, &id.Job)
	fields.Int(c.Coder, &id.Number)
}

func (c *stateCoder) taskRef(task **Task) {
	var id TaskID
	if !c.Reading() {
		id = (*task).ID
	}
	c.attemptID(&id.AttemptID)
	if fields.Int(c.Coder, &id.Rank); c.Reading() {
		c.links = append(c.links, func() { *task = c.find(id.Job).Attempts[id.Number-1].Tasks[id.Rank] })
	}
}

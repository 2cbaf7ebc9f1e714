#   berth apply -f examples/batch/consumables.yaml; berth get consumables
# One child of solve has the licence, and the other waits for it to come back. Credits do not come
# back, so two children of query run and the third waits as Consumable, until:
#   berth consumable add credits 5
- {kind: Consumable, name: licence, total: 1}
- {kind: Consumable, name: credits, total: 10, replenishable: false}

- {kind: Job, name: solve, array: 2, command: [sleep, 600], consumables: {licence: 1}}
- {kind: Job, name: query, array: 3, command: [echo, asked], consumables: {credits: 5}}

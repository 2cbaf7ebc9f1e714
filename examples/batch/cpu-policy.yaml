#   berth apply -f examples/batch/cpu-policy.yaml; berth budgets
# While only etl has jobs, half of the 48 CPUs are held back: three children run, and the fourth waits as Quota.
#   berth submit --queue shared --budget reports -- sleep 600
# That starts at once. Both budgets are then active, so nothing is held back and the fourth child starts too.
- kind: Policy
  name: processors
  meter: cpus
  hold_back: 50
  budgets: [{name: etl, share: 1}, {name: reports, share: 1}]
- {kind: Queue, name: shared, policy: processors}

- {kind: Job, name: import, queue: shared, budget: etl, array: 4, command: [sleep, 600], resources: {cpus: 8}}

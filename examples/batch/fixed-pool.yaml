#   berth apply -f examples/batch/fixed-pool.yaml; berth get pools; berth why last
# The pool has twelve GPUs, and lets jobs hold four. Two children run, and the third waits as Quota.
- {kind: Pool, name: owned, max_gpus: 4}
- {kind: Queue, name: in-house, pools: [owned]}

- {kind: Job, name: sweep, queue: in-house, array: 3, command: [sleep, 600], resources: {gpus: 2}}

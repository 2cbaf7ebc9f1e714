#   berth apply -f examples/batch/queues.yaml; berth jobs --all
# hotfix gets the big node before routine, which came first, since its queue has the higher priority.
# The children of coursework fill the rented pool, then the owned one, until the third meets the quota.
# No node that the queue allows could run too-large, so it fails as Stuck after two seconds.
- {kind: Queue, name: urgent, priority: 10}
- kind: Queue
  name: students
  pools: [rented, owned]
  instance_types: [small]
  quotas: {small: 2}
  max_stuck: 2s

- {kind: Job, name: routine, command: [echo, done], preferences: [{instance_type: big}]}
- {kind: Job, name: hotfix, queue: urgent, command: [sleep, 600], preferences: [{instance_type: big}]}
- {kind: Job, name: coursework, queue: students, array: 3, command: [sleep, 600], resources: {gpus: 2}}
- {kind: Job, name: too-large, queue: students, command: [echo, done], resources: {gpus: 8}}

#   berth apply -f examples/batch/cost.yaml; berth wait 1 2 3 4 5; berth jobs --all -o wide
# The work is expected to take 1h and cost 40 on a big node, or take 6h and cost 24 on a small one.
# So fastest and in-time take big, and cheapest and capped small. runaway is stopped as MaxCost
# after about a second, when it has cost 0.01.
- {kind: InstanceType, name: big, price: 40}
- {kind: InstanceType, name: small, price: 4}

- &job
  kind: Job
  name: cheapest
  order: cheapest
  command: [sh, -c, 'echo "on $BERTH_INSTANCE_TYPE"']
  preferences:
    - {instance_type: big, expected_runtime: 1h}
    - {instance_type: small, expected_runtime: 6h}
- {<<: *job, name: fastest, order: fastest}
- {<<: *job, name: capped, order: fastest, max_cost: 30}
- {<<: *job, name: in-time, order: cheapest, deadline: 3h}
- {kind: Job, name: runaway, command: [sleep, 600], preferences: [{instance_type: big}], max_cost: 0.01}

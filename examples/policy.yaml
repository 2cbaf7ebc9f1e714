kind: Policy
name: main
default_min_runtime: 30m
budgets:
  - name: language
    share: 60
    budgets: [{name: olmo, share: 70}, {name: tulu, share: 30}]
  - {name: vision, share: 40, max_gpu_hours: 5000}
---
{kind: Queue, name: default, policy: main}

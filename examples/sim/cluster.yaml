kind: Fleet
name: main
nodes:
  - {name: h100, count: 8, gpus: 8, gpu_model: H100, gpu_memory: 81559MiB, cpus: 192, memory: 2048GiB}
---
kind: Policy
name: main
window: 2d
budgets:
  - {name: language, share: 75}
  - {name: vision, share: 25}
---
{kind: Queue, name: default, policy: main}

# A pool that grows from nothing for the jobs that wait, and gives idle nodes back.
{kind: InstanceType, name: ml.p5.48xlarge, gpus: 8, gpu_model: H100, gpu_memory: 81559MiB, cpus: 192, memory: 2048GiB}
---
{kind: InstanceType, name: ml.g6.48xlarge, gpus: 8, gpu_model: L4, gpu_memory: 22888MiB, cpus: 192, memory: 768GiB}
---
kind: Pool
name: elastic
type: managed
instance_types: [ml.p5.48xlarge, ml.g6.48xlarge]
zones: [a]
max_nodes: 4
idle_timeout: 5s  # short, to be watched; the default is 5m

# A spot pool that pays at most 10 an hour for a node, which rules the p4d out.
{kind: InstanceType, name: ml.p4d.24xlarge, price: 25, spot_price: 12, gpus: 8, gpu_model: A100, gpu_memory: 40GiB, cpus: 96, memory: 1152GiB}
---
{kind: InstanceType, name: ml.g5.48xlarge, price: 20, spot_price: 6, gpus: 8, gpu_model: A10G, gpu_memory: 22563MiB, cpus: 192, memory: 768GiB}
---
kind: Pool
name: spot
type: managed
instance_types: [ml.p4d.24xlarge, ml.g5.48xlarge]
max_nodes: 2
spot: true
max_price: 10
---
{kind: Queue, name: cheap, pools: [spot]}

# One node of four GPUs in each of three zones.
kind: Fleet
nodes:
  - {name: a, zone: a, instance_type: ml.g6.12xlarge, gpus: 4, gpu_model: L4, gpu_memory: 22GiB, cpus: 48, memory: 192GiB}
  - {name: b, zone: b, instance_type: ml.g6.12xlarge, gpus: 4, gpu_model: L4, gpu_memory: 22GiB, cpus: 48, memory: 192GiB}
  - {name: c, zone: c, instance_type: ml.g6.12xlarge, gpus: 4, gpu_model: L4, gpu_memory: 22GiB, cpus: 48, memory: 192GiB}

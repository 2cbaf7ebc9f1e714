kind: Fleet
name: zone-a
nodes:
  - {name: a, count: 2, zone: a, instance_type: ml.g6.48xlarge, gpus: 8, gpu_model: L4, gpu_memory: 22888MiB, cpus: 192, memory: 768GiB}

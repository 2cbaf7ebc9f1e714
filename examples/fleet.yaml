# Nodes with simulated GPUs, for "berth dev --fleet". Tasks run for real, on this machine.
kind: Fleet
name: main
nodes:
  - {name: p5, count: 1, instance_type: ml.p5.48xlarge, zone: a, gpus: 8, gpu_model: H100, gpu_memory: 81559MiB, cpus: 192, memory: 2048GiB}
  - {name: g6, count: 2, instance_type: ml.g6.48xlarge, zone: a, gpus: 8, gpu_model: L4, gpu_memory: 22888MiB, cpus: 192, memory: 768GiB}
  - {name: g5, count: 4, instance_type: ml.g5.48xlarge, zone: b, gpus: 8, gpu_model: A10G, gpu_memory: 22563MiB, cpus: 192, memory: 768GiB}

# Two small jobs on shares of a card: berth submit -f examples/shared-gpu.yaml
name: embed
command: [sh, -c, 'echo "memory $CUDA_MPS_PINNED_DEVICE_MEM_LIMIT, compute $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE%"']
resources:
  gpu_memory: 8GiB    # for all its processes together
  gpu_compute: 30     # a ceiling, which reserves nothing
  cpus: 0.5
---
name: notebook
command: [sh, -c, 'echo "memory $CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"']
resources: {gpus: 0.25, cpus: 0.5}    # a quarter of the card's memory, and no cap on compute

# The cluster for the files beside this one. Their comments give the ids that a new cluster makes.
#   berth dev --fleet examples/batch/fleet.yaml
kind: Fleet
nodes:
  - {name: big, pool: owned, gpus: 8, gpu_model: H100, gpu_memory: 80GiB, cpus: 16, memory: 64GiB, labels: {network: infiniband}}
  - {name: small, count: 2, pool: owned, gpus: 2, gpu_model: L4, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}
  - {name: spare, instance_type: small, pool: rented, gpus: 2, gpu_model: L4, gpu_memory: 24GiB, cpus: 8, memory: 32GiB}
  - {name: old, pool: rented, gpus: 1, gpu_model: T4, gpu_memory: 16GiB, cpus: 8, memory: 32GiB}

#   berth run -f examples/batch/requires.yaml
# Only the big node has what the job requires, so it prints "on big-0".
#   berth run -f examples/batch/requires.yaml --prefer big --prefer old
# That is refused: the fallback could never run it.
name: needs-bf16
command: [sh, -c, 'echo "on $BERTH_NODE"']
resources: {gpus: 1}
requires:
  gpu_memory: 20GiB
  compute_capability: 8.0
  labels: {network: infiniband}

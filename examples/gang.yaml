# Two nodes that start, stop and retry as one. For real training, the command is [torchrun, train.py].
name: gang
command:
  - sh
  - -c
  - |
    echo "attempt $BERTH_ATTEMPT: node $NODE_RANK of $NNODES, with $NPROC_PER_NODE GPUs, meets at $MASTER_ADDR:$MASTER_PORT"
    # Rank 1 fails the first time, which stops rank 0 as well.
    if [ "$BERTH_ATTEMPT" = 1 ]; then
      [ "$NODE_RANK" = 1 ] && exit 1
      sleep 600
    fi
count: 2
resources: {gpus: 8}
retry: {attempts: 2}

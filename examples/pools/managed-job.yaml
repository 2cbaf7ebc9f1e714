# For managed.yaml. It gets two g6 nodes only if the provider has no p5.
name: finetune
command: [sh, -c, 'echo "rank $BERTH_NODE_RANK of $BERTH_NODE_COUNT on $BERTH_NODE, an $BERTH_INSTANCE_TYPE"']
preferences:
  - {instance_type: ml.p5.48xlarge, count: 1}
  - {instance_type: ml.g6.48xlarge, count: 2}

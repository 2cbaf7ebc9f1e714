#   berth apply -f examples/batch/definition.yaml
#   berth run --definition train --param data=/data/v2
# That prints "training on /data/v2 at 0.1 in bf16". Without the parameter the job is refused.
# Change this file and apply it again to get train:2; train:1 stays as it was.
kind: JobDefinition
name: train
command: [sh, -c, 'echo "training on $1 at $2 in $PRECISION"', sh, "Ref::data", "Ref::lr"]
parameters: {lr: "0.1"}
env: {PRECISION: bf16}
resources: {gpus: 1}

#   berth submit -f examples/batch/dependencies.yaml; berth wait last; berth jobs --all
# train runs after prepare, and then both checks do. One of them fails, so publish fails as DependencyFailed without running.
- {name: prepare, command: [echo, prepared]}
- {name: train, command: [echo, trained], depends_on: [{job: prepare}]}
- {name: accuracy, command: [echo, good enough], depends_on: [{job: train}]}
- {name: safety, command: ["false"], depends_on: [{job: train}]}
- {name: publish, command: [echo, published], depends_on: [{job: accuracy}, {job: safety}]}

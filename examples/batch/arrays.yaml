#   berth submit -f examples/batch/arrays.yaml; berth logs -f last; berth jobs --all; berth jobs --array 2
# fetch runs two children at a time, and that with index 1 fails. Each child of convert waits for its
# own in fetch, so three run and one fails as DependencyFailed. The children of epochs run one after another.
- name: fetch
  array: 4
  array_concurrency: 2
  command: [sh, -c, 'echo "fetching shard $BERTH_ARRAY_INDEX"; test $BERTH_ARRAY_INDEX != 1']
- name: convert
  array: 4
  depends_on: [{job: fetch, type: n_to_n}]
  command: [sh, -c, 'echo "converting shard $BERTH_ARRAY_INDEX"']
- name: epochs
  array: 3
  depends_on: [{type: sequential}]
  command: [sh, -c, 'echo "epoch $BERTH_ARRAY_INDEX"']

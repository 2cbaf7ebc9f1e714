#   berth submit -f examples/batch/after.yaml; berth why last; berth logs -f last
# The big node is taken. patient holds out for it for two seconds, although small nodes are idle, and then prints "on small".
- {name: occupant, command: [sleep, 600], preferences: [{instance_type: big}]}
- name: patient
  command: [sh, -c, 'echo "on $BERTH_INSTANCE_TYPE"']
  preferences:
    - {instance_type: big}
    - {instance_type: small, after: 2s}

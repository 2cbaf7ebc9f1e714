#   berth apply -f examples/batch/reservations.yaml; berth status 2; berth get reservations; berth nodes
# first gets the reserved node. For second the reservation is full, so it takes the same type on demand.
# The reservation for tomorrow is not open, so third waits for it.
- {kind: Reservation, name: today, instance_type: small, count: 1, end: 8h}
- {kind: Reservation, name: tomorrow, instance_type: big, count: 1, start: 24h, end: 32h}

- &job
  kind: Job
  name: first
  command: [sleep, 600]
  preferences:
    - {instance_type: small, reservation: today}
    - {instance_type: small}
- {<<: *job, name: second}
- {<<: *job, name: third, preferences: [{instance_type: big, reservation: tomorrow}]}

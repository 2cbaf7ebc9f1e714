#   berth submit -f examples/batch/labels.yaml
#   berth jobs --label team=vision      # lists low and baseline
#   berth cancel --label sweep          # cancels low and high
- {name: low, command: [sleep, 600], labels: {team: vision, sweep: lr}}
- {name: high, command: [sleep, 600], labels: {team: speech, sweep: lr}}
- {name: baseline, command: [sleep, 600], labels: {team: vision}}

# This is added to server.yaml at each "up".

# The scalers need a provider. Put your commands here to use managed pools: see docs/pools.md.
provider:
  start: [sh, -c, "echo 'compose/settings.yaml names no source of nodes' >&2; exit 75"]
  stop: ["true"]

# A whole cluster on one machine, with simulated GPUs. See docs/deploy.md.
#
#   docker compose build && docker compose up -d
#   docker compose run --rm cli nodes

x-container: &container
  image: ${BERTH_IMAGE:-berth:local}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    init: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, berth, health, "127.0.0.1:7472"]
    interval: 10s
    timeout: 10s
    start_period: 1m
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

# Without --name, a server is the one that has its host's name.
x-nats: &nats
  <<: *server
  command: serve nats --config /etc/berth/server.yaml --data-dir /var/lib/berth --health-listen 127.0.0.1:7472

x-intake: &intake
  <<: *server
  command: serve intake --config /etc/berth/server.yaml --health-listen 127.0.0.1:7472
  volumes: ["listener-files:/etc/berth:ro"]

x-placer: &placer
  <<: *server
  command: serve placer --config /etc/berth/server.yaml --health-listen 127.0.0.1:7472
  volumes: ["listener-files:/etc/berth:ro"]

x-pair: &pair
  <<: *server
  deploy: {replicas: 2}
  volumes: ["service-files:/etc/berth:ro"]

# Each is a machine to its tasks, which run in it as plain processes, and end with it.
x-agent: &agent
  <<: *server
  command: agent --config /etc/berth/agent.yaml --data-dir /var/lib/berth/agent --fleet /etc/fleet.yaml --health-listen 127.0.0.1:7472
  init: true
  read_only: false
  user: "0:0"
  # To run tasks as their users, and to stop them.
  cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_PTRACE]

services:
  # Writes the cluster's files if there are none, and gives each kind of container its part of them.
  init:
    <<: *container
    build: {context: .., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, /compose/init.sh]
    command: [share]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    environment:
      BERTH_ADDRESS: ${BERTH_ADDRESS:-127.0.0.1}
    volumes:
      - ./compose:/compose:ro
      - cluster:/cluster
      - broker-files:/for/broker
      - listener-files:/for/listener
      - service-files:/for/service
      - agent-files:/for/agent
      - admin-files:/for/admin

  cli:
    <<: *container
    profiles: [cli]
    environment: {BERTH_CONTEXT: /etc/berth/context.json}
    volumes: ["admin-files:/etc/berth:ro"]

  nats-0:
    <<: *nats
    hostname: nats-0
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7422:7422"]
    volumes: ["broker-files:/etc/berth:ro", "nats-0:/var/lib/berth"]
  nats-1:
    <<: *nats
    hostname: nats-1
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7432:7422"]
    volumes: ["broker-files:/etc/berth:ro", "nats-1:/var/lib/berth"]
  nats-2:
    <<: *nats
    hostname: nats-2
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7442:7422"]
    volumes: ["broker-files:/etc/berth:ro", "nats-2:/var/lib/berth"]

  intake-0:
    <<: *intake
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7470:7470"]
  intake-1:
    <<: *intake
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7480:7470"]

  placer-0:
    <<: *placer
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7471:7471"]
  placer-1:
    <<: *placer
    ports: ["${BERTH_ADDRESS:-127.0.0.1}:7481:7471"]

  matcher:
    <<: *pair
    command: serve matcher --config /etc/berth/server.yaml --health-listen 127.0.0.1:7472
  ledger:
    <<: *pair
    command: serve ledger --config /etc/berth/server.yaml --health-listen 127.0.0.1:7472
  scaler:
    <<: *pair
    command: serve scaler --config /etc/berth/server.yaml --health-listen 127.0.0.1:7472

  agent-a:
    <<: *agent
    volumes: ["agent-files:/etc/berth:ro", "agent-a:/var/lib/berth", "./compose/fleet-a.yaml:/etc/fleet.yaml:ro"]
  agent-b:
    <<: *agent
    volumes: ["agent-files:/etc/berth:ro", "agent-b:/var/lib/berth", "./compose/fleet-b.yaml:/etc/fleet.yaml:ro"]
  agent-c:
    <<: *agent
    volumes: ["agent-files:/etc/berth:ro", "agent-c:/var/lib/berth", "./compose/fleet-c.yaml:/etc/fleet.yaml:ro"]

volumes:
  cluster:
  broker-files:
  listener-files:
  service-files:
  agent-files:
  admin-files:
  nats-0:
  nats-1:
  nats-2:
  agent-a:
  agent-b:
  agent-c:

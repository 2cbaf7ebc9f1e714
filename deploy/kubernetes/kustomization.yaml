# Run ./init.sh first. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: berth

resources:
  - namespace.yaml
  - nats.yaml
  - intake.yaml
  - matcher.yaml
  - ledger.yaml
  - placer.yaml
  - agent.yaml
  # The scaler needs a provider in cluster/server.yaml, and an image that has its commands.
  # - scaler.yaml

# Name the image as your nodes can pull it.
images:
  - {name: berth, newName: berth, newTag: local}

# A Secret's name ends in a hash of its files, so a change to one restarts the pods that have it.
secretGenerator:
  - name: berth-broker
    files: [cluster/server.yaml, cluster/ca.pem, cluster/broker.pem, cluster/broker.key]
  - name: berth-listener
    files: [cluster/server.yaml, cluster/ca.pem, cluster/server.pem, cluster/server.key]
  - name: berth-service
    files: [cluster/server.yaml, cluster/ca.pem]
  - name: berth-agent
    files: [cluster/agent.yaml, cluster/ca.pem]

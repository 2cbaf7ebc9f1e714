#!/bin/sh
# Writes the files that kustomization.yaml reads, for the names that the manifests give. It takes further flags of berth init.
set -eu
domain=${BERTH_NAMESPACE:-berth}.svc.${BERTH_CLUSTER_DOMAIN:-cluster.local}
dir=$(dirname "$0")/cluster

berth init --dir "$dir" --api "berth-api.$domain" --gateway "berth-gateway.$domain" \
	--nats "berth-nats-0.berth-nats.$domain,berth-nats-1.berth-nats.$domain,berth-nats-2.berth-nats.$domain" "$@" >/dev/null
echo "Wrote $dir. Keep it safe: it has the CA's key and the admin's token. Next: kubectl apply -k $(dirname "$0")"

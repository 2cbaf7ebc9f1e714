#!/bin/sh
# The init service of compose.yaml.
#
#   share     writes the cluster's files if there are none, and hands them out
#   context   prints a context file for a berth outside the containers
#   renew     renews the certificates, and hands them out
set -eu
umask 077
cd /cluster

# A directory that is renamed into place is whole, wherever an earlier try was cut off.
create() {
	rm -rf draft
	berth init --dir draft --nats nats-0,nats-1,nats-2 --api intake-0,intake-1 --gateway placer-0,placer-1 \
		--host "$BERTH_ADDRESS" --allow root,processes >/dev/null
	mv draft files
	echo "wrote a new cluster's files"
}

# give KIND OWNER FILE... never shows a running container a part of a file.
give() {
	to=/for/$1 owner=$2
	shift 2
	for file; do
		cp "$file" "$to/.new"
		chown "$owner" "$to/.new"
		mv "$to/.new" "$to/${file##*/}"
	done
}

share() {
	cat files/server.yaml /compose/settings.yaml >server.yaml
	give broker berth server.yaml files/ca.pem files/broker.pem files/broker.key
	give listener berth server.yaml files/ca.pem files/server.pem files/server.key
	give service berth server.yaml files/ca.pem
	give agent 0 files/agent.yaml files/ca.pem
	give admin berth files/context.json files/ca.pem
}

context() {
	at=$BERTH_ADDRESS
	token=$(grep '"token"' files/context.json)
	ca=$(awk '{printf "%s\\n", $0}' files/ca.pem)
	cat <<-END
		{
		  "url": "https://$at:7470",
		  "other_urls": ["https://$at:7480"],
		$token
		  "nats_url": "tls://$at:7422,tls://$at:7432,tls://$at:7442",
		  "gateway_url": "https://$at:7471",
		  "ca": "$ca"
		}
	END
}

renew() {
	berth init certificate server --dir files --host "$BERTH_ADDRESS"
	berth init certificate broker --dir files --host "$BERTH_ADDRESS"
	share
}

case ${1-} in
share | context | renew)
	[ -d files ] || create >&2
	"$1"
	;;
*)
	echo "say share, context or renew" >&2
	exit 2
	;;
esac

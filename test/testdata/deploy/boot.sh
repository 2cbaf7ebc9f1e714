#!/bin/sh
# Makes a container a machine whose first process is systemd, and installs Berth there as docs/deploy.md does.
set -eu

# Only the container's own groups are mounted here.
for hierarchy in $(awk '$2 ~ "^/sys/fs/cgroup" {print $2}' /proc/mounts); do
	mount -o remount,bind,rw "$hierarchy"
done

# Like a Kubernetes node, it does not know the names that a pod's resolver does.
cp /etc/resolv.conf /tmp/pod-resolv.conf
echo "nameserver 127.0.0.1" >/tmp/resolv.conf
mount -o bind /tmp/resolv.conf /etc/resolv.conf

# systemd gets no unit but Berth's, and the targets that they follow.
mkdir -p /etc/systemd/system/service.d /var/log /var/tmp
for target in sysinit basic network-online shutdown; do
	printf '[Unit]\nDefaultDependencies=no\n' >"/etc/systemd/system/$target.target"
done
printf '[Service]\nStandardOutput=append:/var/log/units\n' >/etc/systemd/system/service.d/log.conf
echo ID=test >/etc/os-release
echo root:x:0:0::/:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group

install -D -m 644 /deploy/systemd/berth.sysusers /etc/sysusers.d/berth.conf
systemd-sysusers
install -m 644 /deploy/systemd/*.service /etc/systemd/system/
install -d /etc/berth
cd /cluster
install -m 644 ca.pem /etc/berth/
install -m 600 -o berth server.yaml server.pem server.key broker.pem broker.key /etc/berth/
install -m 600 agent.yaml agent.env /etc/berth/

exec /lib/systemd/systemd --unit=basic.target --log-target=null

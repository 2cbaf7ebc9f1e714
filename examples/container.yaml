# The task runs in a container, with the node's /etc at /data. Its node needs a Docker engine, which pulls the image.
name: container
image: busybox:1.37
command: [sh, -c, 'echo "user $(id -u) has $(df -m /dev/shm | awk "END {print \$2}") MiB of shared memory"; ls /data/passwd']
resources: {memory: 1GiB}
mounts:
  - {source: /etc, target: /data, read_only: true}
container:
  user: "1000:1000"
  shared_memory: 512MiB

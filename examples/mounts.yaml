# The task sees the node's /etc at /mnt, and cannot write there. Nothing else on the node sees that.
# Both paths must exist on the node.
name: mounts
command: [sh, -c, 'ls /mnt/passwd && test ! -w /mnt/passwd && echo "/mnt is read-only"']
mounts:
  - {source: /etc, target: /mnt, read_only: true}

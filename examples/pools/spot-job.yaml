# For spot.yaml. Its first attempt lasts until "berth node interrupt spot-m1". Its second fails, and
# there is still a third, since the interrupted one did not count.
name: sweep
queue: cheap
command: [sh, -c, 'case $BERTH_ATTEMPT in 1) exec sleep 3600;; 2) exit 1;; esac']
resources: {gpus: 8}
retry: {attempts: 2}

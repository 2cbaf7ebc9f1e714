#   berth submit -f examples/batch/retry.yaml; berth wait 1 2 3; berth status 1
# flaky succeeds at its third attempt. bad-config exits with 42, which a rule says is not worth a second.
# hangs is stopped after a second, twice: a timeout is retried only where a rule says so.
- name: flaky
  command: [sh, -c, 'test $BERTH_ATTEMPT = 3']
  retry: {attempts: 5, backoff: 200ms}
- name: bad-config
  command: [sh, -c, 'exit 42']
  retry:
    attempts: 5
    rules: [{exit_code: "42", action: exit}]
- name: hangs
  command: [sleep, 600]
  timeout: 1s
  retry:
    attempts: 2
    rules: [{reason: Timeout, action: retry}]

apiVersion: v1
kind: Namespace
metadata:
  name: berth
  labels:
    # For the agent alone.
    pod-security.kubernetes.io/enforce: privileged

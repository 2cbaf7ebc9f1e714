apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
spec:
  # One agent may use a data directory at a time, so the old pod goes first.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: agent}
    spec:
      # Kubernetes does not know what Berth's tasks use. The taint keeps other pods off their GPUs.
      nodeSelector: {berth/node: "true"}
      tolerations:
        - {key: berth/node, operator: Exists}
        - {key: nvidia.com/gpu, operator: Exists}
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: berth
          command: [berth-host-agent]
          # These are flags of berth agent, and their paths are the host's.
          args:
            - --config=/opt/berth/agent.yaml
            - --data-dir=/var/lib/berth-agent
            - --name=$(NODE_NAME)
            - --address=$(NODE_ADDRESS)
            - --zone=$(NODE_ZONE)
            - --health-listen=127.0.0.1:7472
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            # Kubernetes 1.35 copies this label from the node. Without it the zone is "default".
            - name: NODE_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
          readinessProbe:
            exec: {command: [berth, health, "127.0.0.1:7472"]}
            periodSeconds: 5
            timeoutSeconds: 6
          livenessProbe:
            exec: {command: [berth, health, --live, "127.0.0.1:7472"]}
            periodSeconds: 20
            timeoutSeconds: 6
          resources:
            requests: {cpu: 10m, memory: 64Mi}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          volumeMounts:
            - {name: files, mountPath: /etc/berth, readOnly: true}
            - {name: copies, mountPath: /opt/berth}
      volumes:
        - name: files
          secret: {secretName: berth-agent, defaultMode: 0400}
        - name: copies
          hostPath: {path: /opt/berth, type: DirectoryOrCreate}

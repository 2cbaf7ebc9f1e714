apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-ledger
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: ledger}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: ledger}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 7470
        runAsGroup: 7470
        fsGroup: 7470
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: ledger}
      containers:
        - name: ledger
          image: berth
          args: [serve, ledger, --config=/etc/berth/server.yaml, "--health-listen=127.0.0.1:7472"]
          readinessProbe:
            exec: {command: [berth, health, "127.0.0.1:7472"]}
            periodSeconds: 5
            timeoutSeconds: 6
          livenessProbe:
            exec: {command: [berth, health, --live, "127.0.0.1:7472"]}
            periodSeconds: 20
            timeoutSeconds: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: files
          secret: {secretName: berth-service, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-ledger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: ledger}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-placer
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: placer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: placer}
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
            matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: placer}
      containers:
        - name: placer
          image: berth
          args: [serve, placer, --config=/etc/berth/server.yaml, "--health-listen=127.0.0.1:7472"]
          ports:
            - {name: gateway, containerPort: 7471}
          readinessProbe:
            exec: {command: [berth, health, "127.0.0.1:7472"]}
            periodSeconds: 5
            timeoutSeconds: 6
          livenessProbe:
            exec: {command: [berth, health, --live, "127.0.0.1:7472"]}
            periodSeconds: 20
            timeoutSeconds: 6
          # It takes connections until every node has dropped it from the Service.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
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
          secret: {secretName: berth-listener, defaultMode: 0440}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-gateway
spec:
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: placer}
  ports:
    - {name: gateway, port: 7471, targetPort: gateway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-placer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: placer}

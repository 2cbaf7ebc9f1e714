apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: berth-nats
spec:
  replicas: 3
  serviceName: berth-nats
  # No server is ready without a majority, so none may wait for another.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}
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
      # Two servers on one machine would be lost together, and the majority with them.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}
      containers:
        - name: nats
          image: berth
          # Without --name, a server is the one that has its pod's name.
          args: [serve, nats, --config=/etc/berth/server.yaml, --data-dir=/var/lib/berth, "--health-listen=127.0.0.1:7472"]
          ports:
            - {name: clients, containerPort: 7422}
            - {name: routes, containerPort: 7423}
          readinessProbe:
            exec: {command: [berth, health, "127.0.0.1:7472"]}
            periodSeconds: 5
            timeoutSeconds: 6
          livenessProbe:
            exec: {command: [berth, health, --live, "127.0.0.1:7472"]}
            periodSeconds: 20
            timeoutSeconds: 6
          resources:
            requests: {cpu: 250m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/berth, readOnly: true}
            - {name: streams, mountPath: /var/lib/berth}
      volumes:
        - name: files
          secret: {secretName: berth-broker, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: streams
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-nats
spec:
  clusterIP: None
  # The servers have to find one another to become ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}
  ports:
    - {name: clients, port: 7422, targetPort: clients}
    - {name: routes, port: 7423, targetPort: routes}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-nats
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: nats}

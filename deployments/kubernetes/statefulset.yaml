apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  # Creds name one node. For another, make another overlay of these files.
  replicas: 1
  serviceName: weir
  # Otherwise a pod that cannot start would hold up the change that mends it.
  podManagementPolicy: Parallel
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open the store's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # A secret's files belong to root and are open to a group, and a node refuses such creds.
        - name: creds
          image: weir
          command: [sh, -c, "umask 077 && cat /secret/node.creds >/etc/weir/creds/node.creds"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secret, mountPath: /secret, readOnly: true}
            - {name: creds, mountPath: /etc/weir/creds}
      containers:
        - name: weir
          image: weir
          ports:
            - {name: nats, containerPort: 4222}
            - {name: link, containerPort: 7422}
            - {name: http, containerPort: 8422}
          # A large store takes a while to open.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # A limit on the processor would delay alarms.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/weir/weir.yaml, subPath: weir.yaml, readOnly: true}
            - {name: creds, mountPath: /etc/weir/creds, readOnly: true}
            - {name: store, mountPath: /var/lib/weir}
      volumes:
        - name: config
          configMap: {name: weir-config}
        - name: secret
          secret: {secretName: weir-creds, defaultMode: 288} # 0440
        - name: creds
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}

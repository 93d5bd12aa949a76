apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-fusion
spec:
  serviceName: stream-fusion
  replicas: 2
  podManagementPolicy: Parallel # Or the first worker would restore every partition alone.
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service of this name would set STREAM_FUSION_PORT to a URL.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-fusion
      containers:
        - name: worker
          image: stream-fusion:0.2.0
          args: [worker, --config, /etc/stream-fusion/config/fusion.toml]
          env:
            - name: STREAM_FUSION_SASL_USERNAME
              valueFrom:
                secretKeyRef:
                  name: stream-fusion-kafka
                  key: username
            - name: STREAM_FUSION_SASL_PASSWORD_FILE
              value: /etc/stream-fusion/kafka/password
          ports:
            - name: http
              containerPort: 6066
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /live, port: http}
            timeoutSeconds: 5
            # Long enough for StreamFusionStalled to fire before a restart hides the stall.
            periodSeconds: 30
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi} # The worker, and the process in which it may train a model.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/stream-fusion}
            - {name: config, mountPath: /etc/stream-fusion/config, readOnly: true}
            - {name: kafka, mountPath: /etc/stream-fusion/kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: stream-fusion
        - name: kafka
          secret:
            secretName: stream-fusion-kafka
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi

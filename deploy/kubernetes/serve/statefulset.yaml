apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stream-fusion-serve
spec:
  serviceName: stream-fusion-serve
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-fusion-serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-fusion-serve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: serve
          image: stream-fusion:0.2.0
          args:
            - serve
            - --config=/etc/stream-fusion/config/fusion.toml
            - --users=/etc/stream-fusion/users/users.toml
            - --metrics-port=6066
          env:
            - name: STREAM_FUSION_SASL_USERNAME
              valueFrom:
                secretKeyRef:
                  name: stream-fusion-kafka
                  key: username
            - name: STREAM_FUSION_SASL_PASSWORD_FILE
              value: /etc/stream-fusion/kafka/password
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: STREAM_FUSION_ALLOWED_HOSTS # Add your ingress's name.
              value: stream-fusion-serve,stream-fusion-serve.$(NAMESPACE),stream-fusion-serve.$(NAMESPACE).svc,stream-fusion-serve.$(NAMESPACE).svc.cluster.local
          ports:
            - {name: pages, containerPort: 8080}
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /live, port: http}
            timeoutSeconds: 5
            periodSeconds: 30
          readinessProbe:
            httpGet: {path: /ready, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: index, mountPath: /var/lib/stream-fusion}
            - {name: config, mountPath: /etc/stream-fusion/config, readOnly: true}
            - {name: kafka, mountPath: /etc/stream-fusion/kafka, readOnly: true}
            - {name: users, mountPath: /etc/stream-fusion/users, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: stream-fusion
        - name: kafka
          secret:
            secretName: stream-fusion-kafka
        - name: users
          secret:
            secretName: stream-fusion-users
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: index
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 40Gi

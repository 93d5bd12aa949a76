apiVersion: v1
kind: Service
metadata:
  name: stream-fusion-serve
spec:
  selector:
    app.kubernetes.io/name: stream-fusion-serve
  ports:
    - name: pages
      port: 8080
      targetPort: pages

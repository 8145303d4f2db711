apiVersion: v1
kind: Service
metadata:
  name: fairlane
spec:
  selector: {app.kubernetes.io/name: fairlane}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Apart from the callers' service, so that exposing that one never exposes this one.
apiVersion: v1
kind: Service
metadata:
  name: fairlane-admin
spec:
  clusterIP: None # its name gives every pod's address, for Prometheus
  publishNotReadyAddresses: true # metrics matter most while Redis is away
  selector: {app.kubernetes.io/name: fairlane}
  ports:
    - {name: admin, port: 8081, targetPort: admin}

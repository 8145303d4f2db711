# One Redis with no failover. To use your own, leave this file out and set FAIRLANE_REDIS_URL in gateway.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fairlane-redis
spec:
  serviceName: fairlane-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fairlane-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fairlane-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [--requirepass, $(REDISCLI_AUTH), --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, noeviction]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: fairlane-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 2
            timeoutSeconds: 2
          volumeMounts:
            - {name: data, mountPath: /data}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi} # twice maxmemory, for the fork that rewrites the append-only file
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: fairlane-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: fairlane-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fairlane-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: fairlane-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: fairlane}
      ports:
        - {port: 6379}

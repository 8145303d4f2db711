apiVersion: apps/v1
kind: Deployment
metadata:
  name: fairlane
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: fairlane}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fairlane}
    spec:
      terminationGracePeriodSeconds: 640 # the preStop pause, the policy's drain, and 30 s to flush
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: fairlane}
      containers:
        - name: gateway
          image: fairlane
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 8081}
          envFrom:
            - secretRef: {name: fairlane} # the two tokens, and the providers' keys
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: fairlane-redis, key: password}
            - {name: FAIRLANE_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@fairlane-redis:6379/0"}
            - {name: FAIRLANE_ADMIN_LISTEN, value: "0.0.0.0:8081"}
            - {name: FAIRLANE_BODY_MEMORY, value: 500MB}
          volumeMounts:
            - {name: policy, mountPath: /etc/fairlane, readOnly: true} # no subPath, which would never be updated
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          # Not /readyz: a restart cannot bring Redis back, and would cut the calls that are running.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          lifecycle:
            preStop:
              sleep: {seconds: 10} # load balancers drop the pod before it starts to refuse calls
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi} # no CPU limit: throttling would stall every stream
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: policy
          configMap: {name: fairlane-policy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fairlane
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: fairlane}

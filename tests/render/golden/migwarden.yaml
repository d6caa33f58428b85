---
apiVersion: v1
kind: Namespace
metadata:
  name: migwarden-system
  labels:
    app.kubernetes.io/part-of: migwarden
    pod-security.kubernetes.io/enforce: restricted
    migwarden.io/stage: service
  annotations:
    argocd.argoproj.io/sync-wave: "0"
    pulumi.com/patchForce: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: migwarden-policy
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
data:
  id: "ID"
  digest: "DIGEST"
  version: "VERSION"
  release: "VERSION registry.example/migwarden:test"
  managed_by: stack
  options: "{\"health_port\": 8080, \"image\": \"registry.example/migwarden:test\", \"managed_by\": \"stack\", \"monitoring\": true, \"replicas\": 2, \"resources\": {\"limits\": {\"memory\": \"512Mi\"}, \"requests\": {\"cpu\": \"100m\", \"memory\": \"128Mi\"}}, \"webhook_port\": 8443}"
binaryData:
  policy.json.gz: 343226b115d81f535cf349de974e985e2ac20a5f0b8b9ab20c595eb59dd7c668
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
value: 1000000000
preemptionPolicy: PreemptLowerPriority
description: The migwarden admission service
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - limitranges
  - resourcequotas
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - ""
  resources:
  - limitranges
  - resourcequotas
  verbs:
  - patch
  - delete
  resourceNames:
  - migwarden-project
  - migwarden-tier
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - patch
  resourceNames:
  - migwarden
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - update
  - delete
  resourceNames:
  - migwarden
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - list
  - watch
  resourceNames:
  - migwarden
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - delete
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: migwarden
subjects:
- kind: ServiceAccount
  name: migwarden
  namespace: migwarden-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
  - list
  - watch
  - update
  resourceNames:
  - migwarden-tls
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - update
  resourceNames:
  - migwarden-ledger
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - list
  - watch
  resourceNames:
  - migwarden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    pulumi.com/patchForce: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: migwarden
subjects:
- kind: ServiceAccount
  name: migwarden
  namespace: migwarden-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
spec:
  replicas: 2
  revisionHistoryLimit: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: migwarden
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: "100%"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: migwarden
      annotations:
        migwarden.io/release: "VERSION registry.example/migwarden:test"
    spec:
      serviceAccountName: migwarden
      priorityClassName: migwarden
      enableServiceLinks: false
      automountServiceAccountToken: true
      shareProcessNamespace: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: migwarden
        matchLabelKeys:
        - pod-template-hash
      containers:
      - name: migwarden
        image: registry.example/migwarden:test
        args:
        - serve
        - "--policy-config-map"
        - migwarden-policy
        env:
        - name: MIGWARDEN_WEBHOOK_PORT
          value: "8443"
        - name: MIGWARDEN_HEALTH_PORT
          value: "8080"
        - name: MIGWARDEN_POD
          valueFrom:
            fieldRef:
              apiVersion: v1
              fieldPath: metadata.name
        ports:
        - name: webhook
          containerPort: 8443
          protocol: TCP
        - name: metrics
          containerPort: 8080
          protocol: TCP
        resources:
          requests:
            cpu: "100m"
            memory: "128Mi"
          limits:
            memory: "512Mi"
        readinessProbe:
          httpGet:
            path: /readyz
            port: 8080
          periodSeconds: 1
          timeoutSeconds: 3
          failureThreshold: 5
        livenessProbe:
          httpGet:
            path: /livez
            port: 8080
          periodSeconds: 10
          timeoutSeconds: 3
          failureThreshold: 6
        lifecycle:
          preStop:
            exec:
              command:
              - sleep
              - "5"
        securityContext:
          allowPrivilegeEscalation: false
          privileged: false
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: tmp
          mountPath: /tmp
          mountPropagation: None
      volumes:
      - name: tmp
        emptyDir:
          medium: Memory
          sizeLimit: "8Mi"
---
apiVersion: v1
kind: Service
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
spec:
  selector:
    app.kubernetes.io/name: migwarden
  ports:
  - name: webhook
    port: 8443
    targetPort: webhook
    protocol: TCP
  - name: metrics
    port: 8080
    targetPort: 8080
    protocol: TCP
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: migwarden
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: migwarden
  endpoints:
  - port: metrics
  - port: webhook
    scheme: https
    interval: "60s"
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    tlsConfig:
      ca:
        secret:
          name: migwarden-tls
          key: ca.crt
      serverName: migwarden.migwarden-system.svc
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
spec:
  groups:
  - name: migwarden
    rules:
    - alert: MigwardenDown
      expr: absent(migwarden_ready{job="migwarden",namespace="migwarden-system"} == 1)
      for: "2m"
      labels:
        severity: critical
      annotations:
        summary: 'No replica is ready: GPU pods are refused, and other pods start unmodified.'
    - alert: MigwardenUsageNotRecorded
      expr: absent(migwarden_projects{job="migwarden",namespace="migwarden-system"})
      for: "15m"
      labels:
        severity: warning
      annotations:
        summary: Prometheus cannot read the metrics by project, so `migwarden report` will have a gap.
    - alert: MigwardenCacheStale
      expr: max by (pod, kind) (migwarden_cache_age_seconds) > 90
      for: "5m"
      labels:
        severity: warning
      annotations:
        summary: A replica has lost its watch on the API server.
    - alert: MigwardenCertificateExpiring
      expr: min(migwarden_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
      for: "1h"
      labels:
        severity: warning
      annotations:
        summary: The serving certificate should have been renewed by now.
    - alert: MigwardenSlow
      expr: histogram_quantile(0.99, sum by (le) (rate(migwarden_review_seconds_bucket[5m]))) > 0.5
      for: "15m"
      labels:
        severity: warning
      annotations:
        summary: Admission reviews are slow.
    - alert: MigwardenErrors
      expr: sum by (task) (rate(migwarden_errors_total[10m])) > 0
      for: "20m"
      labels:
        severity: warning
      annotations:
        summary: The service keeps failing at a task; its log says why.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: migwarden-dashboard
  labels:
    app.kubernetes.io/part-of: migwarden
    grafana_dashboard: "1"
    migwarden.io/stage: service
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "2"
    pulumi.com/patchForce: "true"
data:
  migwarden.json: "{\"uid\": \"migwarden\", \"title\": \"GPU sharing (migwarden)\", \"schemaVersion\": 39, \"time\": {\"from\": \"now-7d\", \"to\": \"now\"}, \"templating\": {\"list\": [{\"name\": \"source\", \"label\": \"Data source\", \"type\": \"datasource\", \"query\": \"prometheus\"}, {\"name\": \"department\", \"label\": \"Department\", \"type\": \"query\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"query\": \"label_values({__name__=~\\\"migwarden_project_.+\\\"}, department)\", \"refresh\": 2, \"sort\": 1, \"multi\": true, \"includeAll\": true, \"allValue\": \".*\", \"current\": {\"text\": \"All\", \"value\": \"$__all\"}}, {\"name\": \"project\", \"label\": \"Project\", \"type\": \"query\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"query\": \"label_values({__name__=~\\\"migwarden_project_.+\\\",department=~\\\"$department\\\"}, project)\", \"refresh\": 2, \"sort\": 1, \"multi\": true, \"includeAll\": true, \"allValue\": \".*\", \"current\": {\"text\": \"All\", \"value\": \"$__all\"}}]}, \"panels\": [{\"id\": 1, \"type\": \"timeseries\", \"title\": \"MIG compute slices\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 0, \"y\": 0, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_slices_granted{department=~\\\"$department\\\",project=~\\\"$project\\\"}))\", \"legendFormat\": \"granted\"}, {\"refId\": \"B\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_slices_used{department=~\\\"$department\\\",project=~\\\"$project\\\"}))\", \"legendFormat\": \"used\"}, {\"refId\": \"C\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_slices_borrowed{department=~\\\"$department\\\",project=~\\\"$project\\\"}))\", \"legendFormat\": \"borrowed\"}]}, {\"id\": 2, \"type\": \"timeseries\", \"title\": \"Whole GPUs\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 12, \"y\": 0, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_gpus_granted{department=~\\\"$department\\\",project=~\\\"$project\\\",resource!~\\\"nvidia.com/mig-.*\\\"}))\", \"legendFormat\": \"granted\"}, {\"refId\": \"B\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_gpus_used{department=~\\\"$department\\\",project=~\\\"$project\\\",resource!~\\\"nvidia.com/mig-.*\\\"}))\", \"legendFormat\": \"used\"}, {\"refId\": \"C\", \"expr\": \"sum by () (max by (project, department, resource) (migwarden_project_gpus_borrowed{department=~\\\"$department\\\",project=~\\\"$project\\\",resource!~\\\"nvidia.com/mig-.*\\\"}))\", \"legendFormat\": \"borrowed\"}]}, {\"id\": 3, \"type\": \"timeseries\", \"title\": \"Slices used, by project (top 20)\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 0, \"y\": 8, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"topk(20, sum by (project) (max by (project, department, resource) (migwarden_project_slices_used{department=~\\\"$department\\\",project=~\\\"$project\\\"})))\", \"legendFormat\": \"{{project}}\"}]}, {\"id\": 4, \"type\": \"timeseries\", \"title\": \"Whole GPUs used, by project (top 20)\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 12, \"y\": 8, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"topk(20, sum by (project) (max by (project, department, resource) (migwarden_project_gpus_used{department=~\\\"$department\\\",project=~\\\"$project\\\",resource!~\\\"nvidia.com/mig-.*\\\"})))\", \"legendFormat\": \"{{project}}\"}]}, {\"id\": 5, \"type\": \"timeseries\", \"title\": \"Slices used, by department\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 0, \"y\": 16, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"sum by (department) (max by (project, department, resource) (migwarden_project_slices_used{department=~\\\"$department\\\",project=~\\\"$project\\\"}))\", \"legendFormat\": \"{{department}}\"}]}, {\"id\": 6, \"type\": \"timeseries\", \"title\": \"GPUs used, by profile\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 12, \"y\": 16, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"sum by (resource) (max by (project, department, resource) (migwarden_project_gpus_used{department=~\\\"$department\\\",project=~\\\"$project\\\"}))\", \"legendFormat\": \"{{resource}}\"}]}, {\"id\": 7, \"type\": \"timeseries\", \"title\": \"Slices borrowed, by project (top 20)\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 0, \"y\": 24, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"topk(20, sum by (project) (max by (project, department, resource) (migwarden_project_slices_borrowed{department=~\\\"$department\\\",project=~\\\"$project\\\"})))\", \"legendFormat\": \"{{project}}\"}]}, {\"id\": 8, \"type\": \"timeseries\", \"title\": \"Denials an hour, in the whole cluster\", \"datasource\": {\"type\": \"prometheus\", \"uid\": \"${source}\"}, \"gridPos\": {\"x\": 12, \"y\": 24, \"w\": 12, \"h\": 8}, \"fieldConfig\": {\"defaults\": {\"min\": 0, \"custom\": {\"lineInterpolation\": \"stepAfter\"}}, \"overrides\": []}, \"targets\": [{\"refId\": \"A\", \"expr\": \"sum by (code) (increase(migwarden_violations_total{mode=\\\"enforce\\\"}[1h]))\", \"legendFormat\": \"{{code}}\"}]}]}"
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpu-workload
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: projects
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    pulumi.com/patchForce: "true"
value: 700000
preemptionPolicy: PreemptLowerPriority
description: Pods that use a GPU
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: gpu-workload-no-preempt
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: projects
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    pulumi.com/patchForce: "true"
value: 700000
preemptionPolicy: Never
description: Pods that must not preempt
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: tier-batch
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: projects
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    pulumi.com/patchForce: "true"
value: 1000
preemptionPolicy: Never
description: Jobs that can wait
---
apiVersion: v1
kind: LimitRange
metadata:
  name: migwarden-project
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: projects
  namespace: vision
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    pulumi.com/patchForce: "true"
spec:
  limits:
  - type: Container
    default:
      memory: "1Gi"
    defaultRequest:
      memory: "256Mi"
      cpu: "500m"
    max:
      memory: "8Gi"
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: migwarden-project
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: projects
  namespace: vision
  annotations:
    argocd.argoproj.io/sync-wave: "3"
    pulumi.com/patchForce: "true"
spec:
  hard:
    requests.cpu: "8"
    pods: "20"
    requests.nvidia.com/gpu: "1"
    requests.nvidia.com/mig-1g.12gb: "2"
    mig.nvidia.com.deviceclass.resource.k8s.io/devices: "2"
    fpga.example.com.deviceclass.resource.k8s.io/devices: "1"
    gpu.nvidia.com.deviceclass.resource.k8s.io/devices: "1"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: registrations
  annotations:
    admissions.enforcer/disabled: "true"
    argocd.argoproj.io/sync-wave: "4"
    pulumi.com/patchForce: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: migwarden
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/stage: registrations
  annotations:
    admissions.enforcer/disabled: "true"
    argocd.argoproj.io/sync-wave: "4"
    pulumi.com/patchForce: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: migwarden-deploy-ID
  labels:
    app.kubernetes.io/part-of: migwarden
    migwarden.io/deploy: "ID"
    migwarden.io/stage: registrations
  namespace: migwarden-system
  annotations:
    argocd.argoproj.io/sync-wave: "4"
    pulumi.com/patchForce: "true"

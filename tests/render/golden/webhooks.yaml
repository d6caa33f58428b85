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
webhooks:
- name: pods.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  reinvocationPolicy: IfNeeded
- name: updates.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    - pods/resize
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: object.spec.?containers != oldObject.spec.?containers || object.spec.?initContainers != oldObject.spec.?initContainers || object.spec.?ephemeralContainers != oldObject.spec.?ephemeralContainers || object.spec.?resources != oldObject.spec.?resources || object.spec.?priorityClassName != oldObject.spec.?priorityClassName || object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?dnsConfig != oldObject.spec.?dnsConfig || object.spec.?terminationGracePeriodSeconds != oldObject.spec.?terminationGracePeriodSeconds || object.metadata.?annotations[?'migwarden.io/person'] != oldObject.metadata.?annotations[?'migwarden.io/person'] || !(request.operation == 'CREATE') && has(object.spec.activeDeadlineSeconds) && !has(oldObject.spec.activeDeadlineSeconds) && (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("nvidia.com/mig-") && c.resources.requests[k] != '0')) || oldObject.metadata.?labels.orValue({}).exists(l, !(l in object.metadata.?labels.orValue({}))) || !(request.operation == 'CREATE') && object.?metadata.?annotations[?'migwarden.io/person'].orValue('') != oldObject.?metadata.?annotations[?'migwarden.io/person'].orValue('') || object.metadata.?annotations.orValue({}).exists(k, (k.startsWith('cdi.k8s.io/') || k.startsWith('nvidia.cdi.k8s.io/')) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k])) || object.metadata.?annotations.orValue({}).exists(k, (k in ["gpu-fraction","gpu-memory"]) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))
  reinvocationPolicy: IfNeeded
- name: claims.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - "*"
    resources:
    - resourceclaims
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: 'request.operation == ''CREATE'' && object.spec.?devices.?requests.orValue([]).exists(r, r.?firstAvailable.orValue([r.?exactly.orValue(r)]).exists(e, !e.deviceClassName.matches("(?s)^(?:compute-domain-.*\\.nvidia\\.com)$"))) || object.metadata.?annotations[?''migwarden.io/counted-as''].orValue('''') != (request.operation == ''CREATE'' ? '''' : oldObject.metadata.?annotations[?''migwarden.io/counted-as''].orValue(''''))'
  reinvocationPolicy: IfNeeded
- name: questions.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
  objectSelector:
    matchLabels:
      migwarden.io/question: "true"
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - configmaps
    operations:
    - CREATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: request.?dryRun.orValue(false)
  reinvocationPolicy: IfNeeded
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
    migwarden.io/ledger: migwarden-ledger
webhooks:
- name: workloads.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - replicationcontrollers
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - deployments
    - replicasets
    - statefulsets
    - daemonsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - keda.sh
    apiVersions:
    - "*"
    resources:
    - scaledjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - workload.codeflare.dev
    apiVersions:
    - "*"
    resources:
    - appwrappers
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - "*"
    resources:
    - jobsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - "*"
    resources:
    - trainjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - kubeflow.org
    apiVersions:
    - "*"
    resources:
    - pytorchjobs
    - tfjobs
    - mpijobs
    - xgboostjobs
    - paddlejobs
    - jaxjobs
    - notebooks
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch.volcano.sh
    apiVersions:
    - "*"
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - sparkoperator.k8s.io
    apiVersions:
    - "*"
    resources:
    - sparkapplications
    - scheduledsparkapplications
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ray.io
    apiVersions:
    - "*"
    resources:
    - rayclusters
    - rayjobs
    - raycronjobs
    - rayservices
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - leaderworkerset.x-k8s.io
    apiVersions:
    - "*"
    resources:
    - leaderworkersets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - disaggregatedset.x-k8s.io
    apiVersions:
    - "*"
    resources:
    - disaggregatedsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - serving.knative.dev
    apiVersions:
    - "*"
    resources:
    - services
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - serving.kserve.io
    apiVersions:
    - "*"
    resources:
    - inferenceservices
    - llminferenceservices
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - apps.nvidia.com
    apiVersions:
    - "*"
    resources:
    - nimservices
    - nimpipelines
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - "*"
    resources:
    - resourceclaimtemplates
    operations:
    - CREATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: "!object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false)) && (request.operation == 'CREATE' || object.spec != oldObject.spec)"
- name: batch.tier.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
      - watched
    - key: tier
      operator: In
      values:
      - batch
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    - pods/resize
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - "*"
    resources:
    - resourceclaims
    - resourceclaims/status
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: |-
      !(request.kind.kind == 'Pod') ? (!(request.operation == 'CREATE') && !oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == "gpu.nvidia.com")) ||
      (object.metadata.?annotations[?'migwarden.io/counted-as'].orValue('') != (request.operation == 'CREATE' ? '' : oldObject.metadata.?annotations[?'migwarden.io/counted-as'].orValue(''))) ||
      (request.operation == 'CREATE' && object.spec.?devices.?requests.orValue([]).exists(r, r.?firstAvailable.orValue([r.?exactly.orValue(r)]).exists(e, !e.deviceClassName.matches("(?s)^(?:compute-domain-.*\\.nvidia\\.com)$")))) :
      (request.operation == 'CREATE' || object.spec != oldObject.spec || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations) && [(object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([]))].exists(cs, size(cs) > 32 || has(object.metadata.annotations) && size(object.metadata.annotations) > 256 || has(object.metadata.ownerReferences) && size(object.metadata.ownerReferences) > 64 || has(object.metadata.managedFields) && size(object.metadata.managedFields) > 64 || cs.exists(c, has(c.env) && size(c.env) > 500 || has(c.volumeMounts) && size(c.volumeMounts) > 64 || size(c.image) > 1000 || size(c.?resources.?requests.orValue({})) > 16 || c.?resources.?requests.orValue({}).exists(k, (size(k) + 10) * size(cs) > 1295)) ||
      [request.operation == 'CREATE' ? cs : cs.filter(c, !(oldObject.spec.containers + oldObject.spec.?initContainers.orValue([]) + oldObject.spec.?ephemeralContainers.orValue([])).exists(o, o.name == c.name && o.image == c.image))].exists(fresh,
      [has(object.spec.resourceClaims) || cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("deviceclass.resource.kubernetes.io/") && !k.matches("(?s)^(?:.*/compute-domain-.*\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasClaims,
      [cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.matches("(?s)^(?:nvidia\\.com/(?:[pv]?gpu|gpu\\.shared|mig-.*|[A-Z].*)|volcano\\.sh/(?:vgpu-number|gpu-number|gpu-memory)|deviceclass\\.resource\\.kubernetes\\.io/(?:mig|(?:.*\\.)?gpu)\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasGpu,
      (request.operation == 'CREATE' && (hasGpu || hasClaims)) ||
      (!(request.operation == 'CREATE') && has(object.spec.activeDeadlineSeconds) && !has(oldObject.spec.activeDeadlineSeconds) && (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("nvidia.com/mig-") && c.resources.requests[k] != '0'))) ||
      !(request.namespace in {"dra-driver-nvidia-gpu":1,"gpu-feature-discovery":1,"nvidia-device-plugin":1,"nvidia-dra-driver-gpu":1}) && ((object.metadata.?annotations.orValue({}).exists(k, (k in ["gpu-fraction","gpu-memory"]) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (object.metadata.?annotations.orValue({}).exists(k, (k.startsWith('cdi.k8s.io/') || k.startsWith('nvidia.cdi.k8s.io/')) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (fresh.exists(c, (c.?env.orValue([]).exists(e, e.name in ["NVIDIA_VISIBLE_DEVICES","NVIDIA_IMEX_CHANNELS"] && (has(e.valueFrom) || !(e.?value.orValue('') in ["void","none",""]))) || c.?volumeMounts.orValue([]).exists(m, size(m.mountPath) > 200 || m.mountPath.contains('nvidia-container-devices'))) && !c.?securityContext.?privileged.orValue(false)))) ||
      !request.namespace.matches("(?s)^(?:dra-driver-nvidia-gpu|gpu-feature-discovery|nvidia-device-plugin|nvidia-dra-driver-gpu|nvidia-network-operator|kai-resource-reservation|calico-apiserver|calico-system|tigera-operator|kube-flannel|longhorn-system|rook-ceph|openshift|openshift-.*|cattle-.*|gke-managed-.*|gke-connect|gke-gmp-system|gke-mcs|gke-system|gkebackup|gmp-system|aks-command|aks-istio-ingress|aks-istio-system|app-routing-system|gatekeeper-system|amazon-cloudwatch|amazon-guardduty|amazon-network-flow-monitor)$") && ((request.operation == 'CREATE' && !(object.spec.?priorityClassName.orValue('') in ["","tier-batch"]) && !(object.spec.?priorityClassName.orValue('') == "gpu-workload-no-preempt" && hasGpu) && (object.spec.?priority.orValue(0) > (hasGpu ? 700000 : 1000) || object.spec.?preemptionPolicy.orValue('') != 'Never' && (!has(object.metadata.managedFields) || object.metadata.managedFields.exists(m, has(m.fieldsV1) && 'f:spec' in m.fieldsV1 && 'f:priorityClassName' in m.fieldsV1['f:spec'])))))))))
- name: default.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - gpu-operator
      - kube-node-lease
      - kube-public
      - kube-system
      - migwarden-system
      - nvidia-gpu-operator
      - vision
      - watched
    - key: tier
      operator: NotIn
      values:
      - batch
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    - pods/resize
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - "*"
    resources:
    - resourceclaims
    - resourceclaims/status
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: |-
      !(request.kind.kind == 'Pod') ? (!(request.operation == 'CREATE') && !oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == "gpu.nvidia.com")) ||
      (object.metadata.?annotations[?'migwarden.io/counted-as'].orValue('') != (request.operation == 'CREATE' ? '' : oldObject.metadata.?annotations[?'migwarden.io/counted-as'].orValue(''))) ||
      (request.operation == 'CREATE' && object.spec.?devices.?requests.orValue([]).exists(r, r.?firstAvailable.orValue([r.?exactly.orValue(r)]).exists(e, !e.deviceClassName.matches("(?s)^(?:compute-domain-.*\\.nvidia\\.com)$")))) :
      (request.operation == 'CREATE' || object.spec != oldObject.spec || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations) && [(object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([]))].exists(cs, size(cs) > 32 || has(object.metadata.annotations) && size(object.metadata.annotations) > 256 || has(object.metadata.ownerReferences) && size(object.metadata.ownerReferences) > 64 || has(object.metadata.managedFields) && size(object.metadata.managedFields) > 64 || cs.exists(c, has(c.env) && size(c.env) > 500 || has(c.volumeMounts) && size(c.volumeMounts) > 64 || size(c.image) > 1000 || size(c.?resources.?requests.orValue({})) > 16 || c.?resources.?requests.orValue({}).exists(k, (size(k) + 10) * size(cs) > 1295)) ||
      [request.operation == 'CREATE' ? cs : cs.filter(c, !(oldObject.spec.containers + oldObject.spec.?initContainers.orValue([]) + oldObject.spec.?ephemeralContainers.orValue([])).exists(o, o.name == c.name && o.image == c.image))].exists(fresh,
      [has(object.spec.resourceClaims) || cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("deviceclass.resource.kubernetes.io/") && !k.matches("(?s)^(?:.*/compute-domain-.*\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasClaims,
      [cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.matches("(?s)^(?:nvidia\\.com/(?:[pv]?gpu|gpu\\.shared|mig-.*|[A-Z].*)|volcano\\.sh/(?:vgpu-number|gpu-number|gpu-memory)|deviceclass\\.resource\\.kubernetes\\.io/(?:mig|(?:.*\\.)?gpu)\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasGpu,
      (request.operation == 'CREATE' && (hasGpu || hasClaims)) ||
      (!(request.operation == 'CREATE') && has(object.spec.activeDeadlineSeconds) && !has(oldObject.spec.activeDeadlineSeconds) && (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("nvidia.com/mig-") && c.resources.requests[k] != '0'))) ||
      !(request.namespace in {"dra-driver-nvidia-gpu":1,"gpu-feature-discovery":1,"nvidia-device-plugin":1,"nvidia-dra-driver-gpu":1}) && ((object.metadata.?annotations.orValue({}).exists(k, (k in ["gpu-fraction","gpu-memory"]) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (object.metadata.?annotations.orValue({}).exists(k, (k.startsWith('cdi.k8s.io/') || k.startsWith('nvidia.cdi.k8s.io/')) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (fresh.exists(c, (c.?env.orValue([]).exists(e, e.name in ["NVIDIA_VISIBLE_DEVICES","NVIDIA_IMEX_CHANNELS"] && (has(e.valueFrom) || !(e.?value.orValue('') in ["void","none",""]))) || c.?volumeMounts.orValue([]).exists(m, size(m.mountPath) > 200 || m.mountPath.contains('nvidia-container-devices'))) && !c.?securityContext.?privileged.orValue(false)))) ||
      !request.namespace.matches("(?s)^(?:dra-driver-nvidia-gpu|gpu-feature-discovery|nvidia-device-plugin|nvidia-dra-driver-gpu|nvidia-network-operator|kai-resource-reservation|calico-apiserver|calico-system|tigera-operator|kube-flannel|longhorn-system|rook-ceph|openshift|openshift-.*|cattle-.*|gke-managed-.*|gke-connect|gke-gmp-system|gke-mcs|gke-system|gkebackup|gmp-system|aks-command|aks-istio-ingress|aks-istio-system|app-routing-system|gatekeeper-system|amazon-cloudwatch|amazon-guardduty|amazon-network-flow-monitor)$") && ((request.operation == 'CREATE' && object.spec.?priorityClassName.orValue('') in ["gpu-workload","gpu-workload-no-preempt","migwarden","tier-batch"] && (object.spec.?priorityClassName.orValue('') in ["migwarden"] || !hasGpu)))))))
- name: projects-0.migwarden.io
  admissionReviewVersions:
  - v1
  sideEffects: NoneOnDryRun
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      name: migwarden
      namespace: migwarden-system
      port: 8443
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values:
      - vision
  objectSelector: {}
  matchPolicy: Equivalent
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    - pods/resize
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - resource.k8s.io
    apiVersions:
    - "*"
    resources:
    - resourceclaims
    - resourceclaims/status
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  matchConditions:
  - name: governed
    expression: "!request.namespace.matches(\"(?s)^(?:ci-.*)$\")"
  - name: needed
    expression: |-
      !(request.kind.kind == 'Pod') ? (!(request.operation == 'CREATE') && !oldObject.?status.?allocation.hasValue() && object.?status.?allocation.?devices.?results.orValue([]).exists(r, r.driver == "gpu.nvidia.com")) ||
      (object.metadata.?annotations[?'migwarden.io/counted-as'].orValue('') != (request.operation == 'CREATE' ? '' : oldObject.metadata.?annotations[?'migwarden.io/counted-as'].orValue(''))) ||
      (request.operation == 'CREATE' && object.spec.?devices.?requests.orValue([]).exists(r, r.?firstAvailable.orValue([r.?exactly.orValue(r)]).exists(e, !e.deviceClassName.matches("(?s)^(?:compute-domain-.*\\.nvidia\\.com)$")))) :
      (request.operation == 'CREATE' || object.spec != oldObject.spec || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations) && [(object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([]))].exists(cs, size(cs) > 32 || has(object.metadata.annotations) && size(object.metadata.annotations) > 256 || has(object.metadata.ownerReferences) && size(object.metadata.ownerReferences) > 64 || has(object.metadata.managedFields) && size(object.metadata.managedFields) > 64 || cs.exists(c, has(c.env) && size(c.env) > 500 || has(c.volumeMounts) && size(c.volumeMounts) > 64 || size(c.image) > 1000 || size(c.?resources.?requests.orValue({})) > 16 || c.?resources.?requests.orValue({}).exists(k, (size(k) + 10) * size(cs) > 1295)) ||
      [request.operation == 'CREATE' ? cs : cs.filter(c, !(oldObject.spec.containers + oldObject.spec.?initContainers.orValue([]) + oldObject.spec.?ephemeralContainers.orValue([])).exists(o, o.name == c.name && o.image == c.image))].exists(fresh,
      [has(object.spec.resourceClaims) || cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("deviceclass.resource.kubernetes.io/") && !k.matches("(?s)^(?:.*/compute-domain-.*\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasClaims,
      [cs.exists(c, c.?resources.?requests.orValue({}).exists(k, k.matches("(?s)^(?:nvidia\\.com/(?:[pv]?gpu|gpu\\.shared|mig-.*|[A-Z].*)|volcano\\.sh/(?:vgpu-number|gpu-number|gpu-memory)|deviceclass\\.resource\\.kubernetes\\.io/(?:mig|(?:.*\\.)?gpu)\\.nvidia\\.com)$") && c.resources.requests[k] != '0'))].exists(hasGpu,
      (request.operation == 'CREATE' && (hasGpu || hasClaims)) ||
      (fresh.exists(c, ((size(c.image) + 10) * size(fresh) > 100000 || !c.image.matches("(?s)^(?:registry\\.example/.*)$")))) ||
      (object.metadata.?annotations.orValue({}).exists(k, (k in ["gpu-fraction","gpu-memory"]) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (object.metadata.?annotations.orValue({}).exists(k, (k.startsWith('cdi.k8s.io/') || k.startsWith('nvidia.cdi.k8s.io/')) && (request.operation == 'CREATE' || oldObject.metadata.?annotations[?k] != object.metadata.annotations[?k]))) ||
      (!(request.operation == 'CREATE') && has(object.spec.activeDeadlineSeconds) && !has(oldObject.spec.activeDeadlineSeconds) && (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, c.?resources.?requests.orValue({}).exists(k, k.startsWith("nvidia.com/mig-") && c.resources.requests[k] != '0'))) ||
      (fresh.exists(c, (c.?env.orValue([]).exists(e, e.name in ["NVIDIA_VISIBLE_DEVICES","NVIDIA_IMEX_CHANNELS"] && (has(e.valueFrom) || !(e.?value.orValue('') in ["void","none",""]))) || c.?volumeMounts.orValue([]).exists(m, size(m.mountPath) > 200 || m.mountPath.contains('nvidia-container-devices'))) && !c.?securityContext.?privileged.orValue(false))) ||
      (request.operation == 'CREATE' && !(object.spec.?priorityClassName.orValue('') in ["","tier-batch"]) && !(object.spec.?priorityClassName.orValue('') == "gpu-workload-no-preempt" && hasGpu) && (object.spec.?priority.orValue(0) > (hasGpu ? 700000 : 1000) || object.spec.?preemptionPolicy.orValue('') != 'Never' && (!has(object.metadata.managedFields) || object.metadata.managedFields.exists(m, has(m.fieldsV1) && 'f:spec' in m.fieldsV1 && 'f:priorityClassName' in m.fieldsV1['f:spec']))))))))

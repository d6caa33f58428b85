# Turns on all nine rules. Grants and quotas are large, so that Kubernetes refuses no pod that the service allows.
version: 1

cluster:
  contact: "#gpu-platform"
  gpuClass: {name: gpu-workload, priority: 700000}
  ndots: 2
  stripCpuLimits: true
  workloads:
    all:
      rules:
        gpus: {max: 8}
    interactive:
      rules:
        gpus: {max: 1}
    training:
      defaults: {memory: 1Gi}
      rules:
        gpus: {max: 4}
        memory: {min: 1Gi}

tiers:
  serving:
    priority: 800000
    limitRange: &limits {default: {memory: 2Gi}, defaultRequest: {cpu: 100m, memory: 256Mi}, max: {memory: 256Gi}}
    quota: &quota {requests.cpu: 10000, requests.memory: 100Ti, limits.memory: 100Ti, pods: 5000}
  research:
    priority: 400000
    limitRange: *limits
    quota: *quota
    gpus: {1g.12gb: 5000, gpu: 5000}
    nodePools: [h100, a100]
  batch:
    priority: 200000
    preempts: false
    limitRange: *limits
    quota: *quota
    gpus: {}

nodePools:
  h100:
    selector: {nvidia.com/gpu.product: NVIDIA-H100-NVL}
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  a100:
    selector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}

projects:
  vision:
    tier: research
    gpus: {1g.12gb: 5000, 3g.47gb: 5000, gpu: 5000}
  speech:
    tier: research
    gpus: {1g.12gb: 5000}
    nodePools: [h100]

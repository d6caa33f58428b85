# The keys that the two example policies leave out.
version: 1

cluster:
  tierLabel: example.com/class
  defaultTier: basic
  gpuClass: {name: gpu-workload, priority: 5000}
  workloads:
    all:
      rules:
        gpus: {max: 4, locked: true}

tiers:
  basic: {priority: 1000}
  gold: {priority: 9000}

projects:
  free:
    allowPriorityClasses: [urgent]
    deviceGuard: false
    workloads:
      training:
        rules:
          memoryLimit: {max: 4Gi}
  lab:
    gpus: {1g.12gb: 7}
    deviceClasses: {mig.nvidia.com: 1}
    limitRange: {default: {memory: 1Gi}}
    workloads:
      all:
        defaults:
          labels: {example.com/cost: lab}
        rules:
          gpus: {max: 2}
          images: {options: ["lab.example/*", "registry.k8s.io/pause:*", "it's \"odd\" \\ [${x}]"]}
          labels: {required: [team]}
      inference:
        defaults: {cpu: 250m, memoryLimit: 128Mi}
        rules:
          cpu: {fixed: true}
      distributed:
        rules:
          cpu: {step: 500m}
          gpus: {required: true}

exceptions:
  - {namespace: lab, rule: priority, matchLabels: &excepted {excepted: true}, until: 2099-01-01, reason: A test}
  - {namespace: lab, rule: deviceGuard, matchLabels: *excepted, until: 2099-01-01, reason: A test}
  - {namespace: lab, rule: gpus, matchLabels: *excepted, until: 2099-01-01, reason: A test}
  - {namespace: lab, rule: images, matchLabels: *excepted, until: 2020-01-01, reason: A test}

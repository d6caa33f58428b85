# Two labs share one card: their grants fill the budget, so a slice can only move in one change.
version: 1

cluster:
  contact: "#gpu-help"
  gpus: {} # none without a grant
  workloads:
    all:
      rules:
        gpus: {max: 8, locked: true}

tiers:
  lab:
    priority: 1000
    limitRange: {default: {memory: 1024Mi}, defaultRequest: {cpu: 0.1}}
    quota: {pods: 20}

departments:
  physics:
    gpuBudget: {1g.12gb: 4}

projects:
  optics:
    tier: lab
    department: physics
    gpus: {1g.12gb: 3}    # until the thesis is in
  plasma:
    tier: lab
    department: physics
    gpus:
      1g.12gb: 1

exceptions:
  - {namespace: optics, rule: deviceGuard, until: 2099-12-31, reason: Its profiler needs the card.}

# Every way of sharing, with comments that no edit may lose.
version: 1

cluster:
  gpus: {}

tiers:
  lab:
    priority: 1000
    workloads:
      all: {rules: {runtime: {max: 48h, locked: true}}}

departments:
  science:
    gpuBudget: {slices: 60, gpu: 2}
    gpuLimit: {slices: 6} # the rest is for teaching

projects:
  vision:
    tier: lab
    department: science
    gpus: {slices: 14, 1g.12gb: any, 2g.24gb: any, 3g.47gb: 2} # cut as they like
    perUser: {slices: 4}
    borrow: {1g.12gb: 7}
    workloads:
      interactive: {defaults: {runtime: 8h}}
  speech:
    department: science
    gpus:
      slices: 7 # since March
      1g.12gb: any # small models only
  fixed:
    department: science
    gpus: {1g.12gb: 2, gpu: 1}

loans:
  # Agreed by both labs.
  - {to: fixed, gpus: {gpu: 1}, start: 2099-03-01, until: 2099-03-15, reason: A course}
  - {to: speech, from: vision, gpus: {slices: 4}, until: 2099-03-15, reason: <b id=planted>A deadline</b>}

"""A policy whose department `science` has a file for each team."""

from textwrap import dedent

POLICY = """\
version: 1
cluster:
  gpus: {}
tiers:
  research: {priority: 100}
  production: {priority: 1000}
nodePools:
  h100: {selector: {nvidia.com/gpu.product: NVIDIA-H100-NVL}}
  a100: {selector: {nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB}}
  reserved: {selector: {reserved: "true"}}
departments:
  science:
    include: teams/science/*.yaml
    tiers: [research]
    namespaces: [sci-*, vision]
    nodePools: [h100, a100]
    gpuBudget: {slices: 14, gpu: 2}
  arts:
    namespaces: [arts-*, sci-fi]
    gpuBudget: {slices: 7}
projects:
  arts-film: {department: arts, tier: production, gpus: {slices: 5, 1g.12gb: any}}
  sci-core: {department: science, tier: research, gpus: {1g.12gb: 2}}
loans:
  - {to: arts-film, from: sci-core, gpus: {1g.12gb: 1}, until: 2099-01-01, reason: A premiere}
"""
VISION = """\
# The vision group.
projects:
  vision:
    tier: research
    gpus: {slices: 4, 1g.12gb: any}  # until May
    nodePools: [a100]
"""
SPEECH = """\
projects:
  sci-speech:
    tier: research
    gpus: {slices: 3, 1g.12gb: any}
loans:
  - {to: sci-speech, from: vision, gpus: {slices: 2}, until: 2099-01-01, reason: A deadline}
"""


def write(folder, policy=POLICY, **teams):
    """`teams` replace or add files. Returns the policy's path."""
    (folder / "teams/science").mkdir(parents=True, exist_ok=True)
    for name, text in ({"vision": VISION, "speech": SPEECH} | teams).items():
        (folder / f"teams/science/{name}.yaml").write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
    (folder / "policy.yaml").write_text(policy)
    return folder / "policy.yaml"

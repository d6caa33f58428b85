name: migwarden
description: Priorities, limits, quotas and admission for a shared GPU cluster
runtime:
  name: python
  options:
    virtualenv: .venv
main: infra/

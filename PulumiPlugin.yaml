# Makes this repository a Pulumi package for other languages. Pulumi runs __main__.py.
runtime:
  name: python
  options:
    virtualenv: .venv

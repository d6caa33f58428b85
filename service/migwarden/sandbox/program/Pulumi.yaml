name: migwarden-sandbox
description: What a sandbox deploys.
runtime: python

- id: migwarden-validate
  name: migwarden validate
  description: Check the policy and the files that it includes.
  entry: migwarden validate
  language: python
  # Deleting a team's file can break the policy too.
  always_run: true
  pass_filenames: false
- id: migwarden-check
  name: migwarden check
  description: Predict whether the changed manifests' pods would be admitted.
  entry: migwarden check
  language: python
  files: \.(ya?ml|json)$
  exclude: (^|/)\.
  # Manifests that are applied together are judged together.
  require_serial: true

"""From a policy to Kubernetes objects. Pulumi, Terraform, YAML and the controller all deploy what this returns."""

# Render the module first, and again after each change to the policy:
#
#   migwarden render --policy ../policy.yaml --format terraform --image IMAGE > migwarden/main.tf.json

terraform {
  required_providers {
    kubernetes = {
      source = "hashicorp/kubernetes"
    }
  }
}

# KUBE_CONFIG_PATH and KUBE_CTX choose the cluster.
provider "kubernetes" {}

module "migwarden" {
  source = "./migwarden"
}

# A render that fails leaves an empty file, and a plan without the module's objects would destroy them.
# These outputs make such a plan fail.
output "tier_classes" {
  value = module.migwarden.tier_classes
}

output "grants" {
  value = module.migwarden.grants
}

# Binds this module to one build of the install directory. `oc-upi build` rewrites the .tf files and
# terraform.tfvars.json, so put your settings in a file such as local.auto.tfvars.

variable "bootstrap" {
  description = "Set to false after `openshift-install wait-for bootstrap-complete`, to remove the bootstrap resources."
  type        = bool
  default     = true
}

variable "pending_resize" {
  description = "Nodes whose machine may keep its old size for now, although cluster.yaml has a new one."
  type        = set(string)
  default     = []
}

variable "infra_id" {
  description = "The infraID of metadata.json, by which the cluster finds its resources."
  type        = string
}

variable "bootstrap_ign" {
  description = "The hash of bootstrap.ign, and when its certificates expire. Null if that file does not exist."
  type        = object({ sha256 = string, expires = string })
}

locals {
  bootstrap_ign = "${path.module}/../bootstrap.ign"
  nodes         = { for name, node in var.nodes : name => node if var.bootstrap || node.role != "bootstrap" }
  bootstrapping = contains(values(local.nodes)[*].role, "bootstrap")
}

# A new infra ID is a new cluster, so every machine is replaced together with this resource.
resource "terraform_data" "cluster" {
  triggers_replace = var.infra_id

  lifecycle {
    precondition {
      condition     = !local.bootstrapping || try(filesha256(local.bootstrap_ign) == var.bootstrap_ign.sha256, false)
      error_message = "../bootstrap.ign is missing or belongs to another build. If the cluster is installed, set `bootstrap = false`. If not, run `oc-upi build` and follow its next steps."
    }

    precondition {
      condition     = !local.bootstrapping || try(timecmp(plantimestamp(), var.bootstrap_ign.expires) < 0, true)
      error_message = "The certificates in bootstrap.ign have expired. If the cluster is installed, set `bootstrap = false`. If not, `oc-upi build --fresh` creates a new cluster, and the next apply replaces every machine."
    }
  }
}

# The size that each node had in its first apply. Resizing restarts a machine, so the module leaves
# that to you, one node at a time, and fails if cluster.yaml has a new size that the machine lacks.
resource "terraform_data" "initial_size" {
  for_each         = local.nodes
  input            = local.node_sizes[each.key]
  triggers_replace = var.infra_id

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  size_is_enforced = {
    for name in keys(local.nodes) :
    name => terraform_data.initial_size[name].input != local.node_sizes[name] && !contains(var.pending_resize, name)
  }
}

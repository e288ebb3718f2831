# An OpenShift cluster on GCP. Terraform uses your application default credentials.

terraform {
  required_version = ">= 1.5"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.0"
    }
  }
}

provider "google" {
  project        = var.project
  region         = var.region
  default_labels = var.labels
}

variable "api_cidrs" {
  description = "The CIDRs that may reach the API. If null: all, or the RFC 1918 CIDRs on a private cluster."
  type        = list(string)
  default     = null
}

variable "private_zone_exists" {
  description = "Whether the zone that install-config's `dns.privateZone` specifies existed before the first apply. If null, it is looked up."
  type        = bool
  default     = null
}

variable "retain_service_accounts" {
  description = "Keep the module's service accounts although the machine pools specify others, for machines that were created with them."
  type        = bool
  default     = false
}

variable "project" {
  type = string
}

variable "labels" {
  type = map(string)
}

variable "resource_tags" {
  description = "Resource Manager tags for the machines, their disks and the bucket."
  type        = list(object({ parent = string, key = string, value = string }))
}

variable "pools" {
  description = "The settings of the machine pools `master` and `worker`. Null selects the default."
  type = map(object({
    image                      = string
    kms_key                    = string
    kms_key_service_account    = string
    network_tags               = list(string)
    service_account            = string
    secure_boot                = bool
    on_host_maintenance        = string
    confidential_instance_type = string
  }))
}

variable "cluster_manages_firewall" {
  description = "Whether the cluster creates the firewall rules for ingress itself."
  type        = bool
}

variable "network" {
  description = "An existing network and its subnets; `project` is the host of a shared VPC. If null, one is created."
  type        = object({ name = string, project = string, master_subnet = string, worker_subnet = string })
}

variable "private_zone" {
  description = "Where the cluster expects its private DNS zone, and whether that may exist already."
  type        = object({ name = string, project = string, may_exist = bool })
}

variable "sign_bootstrap_url" {
  description = "Whether the bootstrap node needs a signed URL instead of gs://: behind a proxy, or with an old Ignition. Signing requires a service account's key as Terraform's credentials."
  type        = bool
}

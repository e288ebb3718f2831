variable "name" {
  type = string
}

variable "subscription" {
  type = string
}

variable "region" {
  type = string
}

variable "resource_group" {
  type = string
}

variable "new_resource_group" {
  description = "Whether the resource group is created by this module."
  type        = bool
}

variable "managed_resource_group" {
  description = "The group for the cluster's machines. If null, `aro-DOMAIN`."
  type        = string
}

variable "domain" {
  type = string
}

variable "release" {
  description = "A version that `az aro get-versions` lists for the region."
  type        = string
}

variable "fips" {
  type = bool
}

variable "private" {
  description = "Whether the API and ingress are published only inside the network."
  type        = bool
}

variable "user_defined_routing" {
  type = bool
}

variable "machine_cidr" {
  description = "The CIDR of a new virtual network."
  type        = string
}

variable "vnet" {
  description = "An existing virtual network. If null, one is created."
  type = object({
    name              = string
    resource_group    = string
    master_subnet     = string
    worker_subnet     = string
    preconfigured_nsg = bool
    nat_gateways      = list(string)
  })
}

variable "pod_cidr" {
  type = string
}

variable "service_cidr" {
  type = string
}

variable "master_size" {
  type = string
}

variable "worker_size" {
  type = string
}

variable "worker_disk_gib" {
  type = number
}

variable "workers" {
  type = number
}

variable "client_id" {
  description = "The application ID of the cluster's service principal."
  type        = string
}

variable "object_id" {
  description = "The object ID of the cluster's service principal."
  type        = string
}

variable "resource_provider_object_id" {
  description = "The object ID of the ARO resource provider in this tenant."
  type        = string
}

variable "client_secret" {
  type      = string
  sensitive = true
}

variable "pull_secret" {
  type      = string
  sensitive = true
}

variable "tags" {
  type = map(string)
}

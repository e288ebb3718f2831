//! Parameter files for the templates in the installer's `upi/aws/cloudformation/`, and a
//! replacement for its bootstrap template.
//!
//! A value that an earlier stack outputs is written `<STACK.OUTPUT>`, for the user to fill in.

use anyhow::{Context, Result};
use ipnet::IpNet;
use serde::Serialize;
use serde_json::{Value, json};

use super::cloudformation_support::{MAX_ZONE_COUNT, list_unsupported_settings};
use super::resources::{find_s3_endpoint, format_s3_url, needs_presigned_url, select_role_image};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::template;
use crate::model::cluster::Role;
use crate::model::install_config::platform::get_public_zone;
use crate::model::install_config::platform::machine_size::select_pool;
use crate::model::install_config::resolved::AwsPlatform;
use crate::render::ignition::nodes::render_bootstrap_pointer;
use crate::render::infra::platform::cloud::{
    CloudMachine, CloudResources, format_bucket_name, list_ipv4_machine_networks,
};
use crate::render::infra::platform::inputs::ModuleInputs;

const DIRECTORY: &str = "infra/cloudformation";
const VPC_STACK: &str = "01_vpc";
const INFRA_STACK: &str = "02_cluster_infra";
const SECURITY_STACK: &str = "03_cluster_security";
const BOOTSTRAP_STACK: &str = "04_cluster_bootstrap";
const MASTER_STACK: &str = "05_cluster_master_nodes";
const WORKER_STACK: &str = "06_cluster_worker_node";
const TARGET_GROUPS: [&str; 3] = ["ExternalApi", "InternalApi", "InternalService"];

/// For a cluster that the templates would create incorrectly, only a file that says why.
pub(crate) fn render_cloudformation_files(
    inputs: &ModuleInputs,
    aws: &AwsPlatform,
    resources: &CloudResources,
) -> Result<FileSet> {
    let mut files = FileSet::default();
    let unsupported = list_unsupported_settings(inputs, aws, resources);
    if !unsupported.is_empty() {
        let text = format!(
            "There are no parameter files, because the installer's CloudFormation templates \
             can't apply these settings. Use the Terraform module.\n\n- {}\n",
            Vec::from_iter(unsupported).join("\n- ")
        );
        files.add(format!("{DIRECTORY}/unsupported.txt"), FileMode::Public, text);
        return Ok(files);
    }
    let cidr = list_ipv4_machine_networks(inputs).first().copied();
    let cidr = cidr.context("install-config has no IPv4 machine network")?;
    let stacks = Stacks { inputs, aws, resources, cidr };
    if aws.subnets.is_empty() {
        stacks.build_vpc_parameters().write_to(&mut files, VPC_STACK);
    }
    stacks.build_infra_parameters().write_to(&mut files, INFRA_STACK);
    stacks.build_security_parameters().write_to(&mut files, SECURITY_STACK);
    stacks.build_master_parameters()?.write_to(&mut files, MASTER_STACK);
    for (name, machine) in &resources.machines {
        match machine.role {
            Role::Bootstrap => {
                stacks.build_bootstrap_parameters(machine).write_to(&mut files, BOOTSTRAP_STACK);
                let path = format!("{DIRECTORY}/{BOOTSTRAP_STACK}.template.yaml");
                files.add(path, FileMode::Private, stacks.render_bootstrap_template(machine)?);
            }
            Role::Master | Role::Arbiter => {}
            Role::Worker => {
                let stack = format!("{WORKER_STACK}.{name}");
                stacks.build_worker_parameters(machine)?.write_to(&mut files, &stack);
            }
        }
    }
    if !aws.user_tags.is_empty() {
        let tags = aws.user_tags.iter().map(|(key, value)| json!({"Key": key, "Value": value}));
        files.add_json(format!("{DIRECTORY}/tags.json"), FileMode::Public, &tags.collect());
    }
    Ok(files)
}

#[derive(Default)]
struct StackParameters(Vec<Value>);

impl StackParameters {
    fn set(&mut self, key: &str, value: impl ToString) {
        self.0.push(json!({"ParameterKey": key, "ParameterValue": value.to_string()}));
    }

    fn set_target_groups(&mut self) {
        self.set("AutoRegisterELB", "yes");
        let lambda = format_stack_output(INFRA_STACK, "RegisterNlbIpTargetsLambda");
        self.set("RegisterNlbIpTargetsLambdaArn", lambda);
        for group in TARGET_GROUPS {
            let key = format!("{group}TargetGroupArn");
            self.set(&key, format_stack_output(INFRA_STACK, &key));
        }
    }

    fn write_to(self, files: &mut FileSet, stack: &str) {
        files.add_json(format!("{DIRECTORY}/{stack}.json"), FileMode::Public, &self.0.into());
    }
}

fn format_stack_output(stack: &str, output: &str) -> String {
    format!("<{stack}.{output}>")
}

/// The strings are JSON literals, which are also YAML.
#[derive(Serialize)]
struct BootstrapTemplateContext {
    instance_type: String,
    disk_gib: u32,
    bucket: String,
    target_groups: [&'static str; 3],
    user_data_before_url: String,
    user_data_after_url: String,
}

struct Stacks<'a> {
    inputs: &'a ModuleInputs<'a>,
    aws: &'a AwsPlatform,
    resources: &'a CloudResources<'a>,
    cidr: IpNet,
}

impl Stacks<'_> {
    fn count_zones(&self) -> usize {
        match self.resources.zones.len() {
            0 => MAX_ZONE_COUNT,
            count => count.min(MAX_ZONE_COUNT),
        }
    }

    fn format_vpc_output(&self, output: &str) -> String {
        let stack = if self.aws.subnets.is_empty() { VPC_STACK } else { "existing_vpc" };
        format_stack_output(stack, output)
    }

    /// The subscript is an index, or the name of a zone of an existing VPC.
    fn format_private_subnet(&self, machine: &CloudMachine) -> String {
        let subscript = match machine.zone {
            Some(zone) if !self.aws.subnets.is_empty() => zone.to_owned(),
            // The VPC template lists its subnets in the order of the zones' names.
            Some(zone) => {
                self.resources.zones.iter().filter(|other| **other < zone).count().to_string()
            }
            None => (machine.zone_index.unwrap_or_default() % self.count_zones()).to_string(),
        };
        self.format_vpc_output(&format!("PrivateSubnetIds[{subscript}]"))
    }

    fn build_vpc_parameters(&self) -> StackParameters {
        let mut parameters = StackParameters::default();
        parameters.set("VpcCidr", self.cidr);
        parameters.set("AvailabilityZoneCount", self.count_zones());
        // The template divides the CIDR into six subnets.
        parameters.set("SubnetBits", (32 - self.cidr.prefix_len()).saturating_sub(3).clamp(5, 13));
        parameters
    }

    fn build_infra_parameters(&self) -> StackParameters {
        let public_zone = get_public_zone(&self.inputs.context.cluster);
        let mut parameters = StackParameters::default();
        parameters.set("ClusterName", &self.inputs.config.cluster_name);
        parameters.set("InfrastructureName", self.inputs.infra_id());
        parameters.set("HostedZoneId", public_zone.unwrap_or("<aws.publicZone>"));
        parameters.set("HostedZoneName", &self.inputs.config.base_domain);
        parameters.set("PublicSubnets", self.format_vpc_output("PublicSubnetIds"));
        parameters.set("PrivateSubnets", self.format_vpc_output("PrivateSubnetIds"));
        parameters.set("VpcId", self.format_vpc_output("VpcId"));
        parameters
    }

    fn build_security_parameters(&self) -> StackParameters {
        let mut parameters = StackParameters::default();
        parameters.set("InfrastructureName", self.inputs.infra_id());
        parameters.set("VpcCidr", self.cidr);
        parameters.set("PrivateSubnets", self.format_vpc_output("PrivateSubnetIds"));
        parameters.set("VpcId", self.format_vpc_output("VpcId"));
        parameters
    }

    fn build_image_parameters(&self, role: Role) -> StackParameters {
        let image = select_role_image(self.inputs, self.aws, role);
        let mut parameters = StackParameters::default();
        parameters.set("InfrastructureName", self.inputs.infra_id());
        parameters.set("RhcosAmi", image.as_deref().unwrap_or("<aws.image>"));
        parameters
    }

    fn build_bootstrap_parameters(&self, machine: &CloudMachine) -> StackParameters {
        let mut parameters = self.build_image_parameters(Role::Bootstrap);
        // The installer's template defaults to SSH from the internet, and always opens port 19531
        // to it. In a private subnet neither is reachable, whichever template is used.
        parameters.set("AllowedBootstrapSshCidr", self.cidr);
        parameters.set("PublicSubnet", self.format_private_subnet(machine));
        let security_group = format_stack_output(SECURITY_STACK, "MasterSecurityGroupId");
        parameters.set("MasterSecurityGroupId", security_group);
        parameters.set("VpcId", self.format_vpc_output("VpcId"));
        parameters.set("BootstrapIgnitionLocation", self.format_bootstrap_location());
        if self.inputs.config.release.accepts_any_instance_type() {
            parameters.set("BootstrapInstanceType", &machine.size.instance_type);
        }
        parameters.set_target_groups();
        parameters
    }

    fn format_bootstrap_location(&self) -> String {
        let url = format_s3_url(self.inputs);
        if !needs_presigned_url(self.inputs, self.aws) {
            return url;
        }
        let endpoint = find_s3_endpoint(self.aws).map(|url| format!(" --endpoint-url {url}"));
        let endpoint = endpoint.unwrap_or_default();
        format!("<output of: aws s3 presign {url} --region {}{endpoint}>", self.aws.region)
    }

    fn render_bootstrap_template(&self, machine: &CloudMachine) -> Result<String> {
        let url = &self.resources.bootstrap_url;
        let pointer = render_bootstrap_pointer(self.inputs.context, url)?.to_string();
        let (before_url, after_url) = pointer
            .split_once(url)
            .with_context(|| format!("the bootstrap node's user data does not contain {url}"))?;
        template!("aws/bootstrap-stack.yaml").render(BootstrapTemplateContext {
            instance_type: serde_json::to_string(&machine.size.instance_type)?,
            disk_gib: machine.size.disk_gib,
            bucket: format_bucket_name(self.inputs),
            target_groups: TARGET_GROUPS,
            user_data_before_url: serde_json::to_string(before_url)?,
            user_data_after_url: serde_json::to_string(after_url)?,
        })
    }

    fn build_master_parameters(&self) -> Result<StackParameters> {
        let config = self.inputs.config;
        let machines = self.resources.machines.values();
        let masters: Vec<_> = machines.filter(|machine| machine.role == Role::Master).collect();
        let first_master = masters.first().context("the cluster has no master")?;
        let mut parameters = self.build_node_parameters(first_master)?;
        for (index, subnet) in self.order_master_subnets(&masters).into_iter().enumerate() {
            parameters.set(&format!("Master{index}Subnet"), subnet);
        }
        let registers_dns = if config.release.needs_etcd_records() { "yes" } else { "no" };
        parameters.set("AutoRegisterDNS", registers_dns);
        let private_zone = format_stack_output(INFRA_STACK, "PrivateHostedZoneId");
        parameters.set("PrivateHostedZoneId", private_zone);
        parameters.set("PrivateHostedZoneName", config.cluster_domain());
        parameters.set_target_groups();
        Ok(parameters)
    }

    /// Round-robin order, so that reordering the masters in cluster.yaml replaces no instance.
    fn order_master_subnets(&self, masters: &[&CloudMachine]) -> Vec<String> {
        let mut subnets: Vec<_> =
            masters.iter().map(|master| self.format_private_subnet(master)).collect();
        subnets.sort();
        let mut ordered: Vec<_> = subnets
            .chunk_by(|first, second| first == second)
            .flat_map(|duplicates| duplicates.iter().enumerate())
            .collect();
        ordered.sort();
        ordered.into_iter().map(|(_, subnet)| subnet.clone()).collect()
    }

    fn build_worker_parameters(&self, machine: &CloudMachine) -> Result<StackParameters> {
        let mut parameters = self.build_node_parameters(machine)?;
        parameters.set("Subnet", self.format_private_subnet(machine));
        Ok(parameters)
    }

    /// The parameters that the master and worker templates share, apart from their prefix.
    fn build_node_parameters(&self, machine: &CloudMachine) -> Result<StackParameters> {
        let identity = &self.inputs.context.identity;
        let (prefix, pointer) = match machine.role {
            Role::Bootstrap | Role::Master | Role::Arbiter => ("Master", &identity.master_ign),
            Role::Worker => ("Worker", &identity.worker_ign),
        };
        let mut parameters = self.build_image_parameters(machine.role);
        let security_group = format!("{prefix}SecurityGroupId");
        parameters.set(&security_group, format_stack_output(SECURITY_STACK, &security_group));
        let profile = select_pool(&self.aws.pools, machine.role).iam_profile.clone();
        let stack_profile =
            format_stack_output(SECURITY_STACK, &format!("{prefix}InstanceProfile"));
        parameters.set(&format!("{prefix}InstanceProfileName"), profile.unwrap_or(stack_profile));
        // The templates assemble the pointer config from its two sources.
        let sources = PointerSources::parse(pointer)
            .with_context(|| format!("reading the sources of {}.ign", machine.role.name()))?;
        parameters.set("IgnitionLocation", sources.config_url);
        parameters.set("CertificateAuthorities", sources.ca_url);
        // Older templates allow only the types that they list, so their default applies.
        if self.inputs.config.release.accepts_any_instance_type() || !machine.size.is_default_type {
            parameters.set(&format!("{prefix}InstanceType"), &machine.size.instance_type);
        }
        Ok(parameters)
    }
}

struct PointerSources {
    config_url: String,
    ca_url: String,
}

impl PointerSources {
    fn parse(pointer: &[u8]) -> Result<Self> {
        let pointer: Value = serde_json::from_slice(pointer)?;
        let ignition = &pointer["ignition"];
        // Ignition spec 2 has `append` for `merge`.
        let merged = ignition["config"].get("merge").unwrap_or(&ignition["config"]["append"]);
        let authorities = &ignition["security"]["tls"]["certificateAuthorities"];
        Ok(Self {
            config_url: merged[0]["source"].as_str().context("it has no config source")?.to_owned(),
            ca_url: authorities[0]["source"].as_str().context("it has no CA")?.to_owned(),
        })
    }
}

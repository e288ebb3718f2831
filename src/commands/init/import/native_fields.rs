//! The fields of cluster.yaml that an install-config's settings can move into.

use serde_json::{Value, json};

use super::secrets::ExtractedFiles;
use crate::base::yaml::{Field, as_list};
use crate::model::cluster::Platform;
use crate::model::install_config::InstallConfig;

pub(super) struct NativeField {
    /// A key of cluster.yaml, or a section and its key.
    pub(super) path: &'static str,
    pub(super) value: Value,
    /// The install-config paths that lowering it must reproduce. With none, it is never dropped.
    pub(super) mapped_paths: &'static [&'static str],
}

#[derive(Default)]
struct NativeFields(Vec<NativeField>);

impl NativeFields {
    fn add_field(
        &mut self,
        path: &'static str,
        value: impl Into<Value>,
        mapped_paths: &'static [&'static str],
    ) {
        let mut value = value.into();
        remove_blank_values(&mut value);
        if !is_blank(&value) {
            self.0.push(NativeField { path, value, mapped_paths });
        }
    }
}

fn is_blank(value: &Value) -> bool {
    [json!(null), json!(""), json!(false), json!([]), json!({})].contains(value)
}

fn remove_blank_values(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_blank_values),
        Value::Object(entries) => entries.retain(|_, value| {
            remove_blank_values(value);
            !is_blank(value)
        }),
        _ => {}
    }
}

fn collect_values<'a>(fields: impl Iterator<Item = Field<'a>>) -> Value {
    fields.map(|field| field.value.clone()).collect()
}

pub(super) fn list_native_fields(
    config: &InstallConfig,
    platform: Platform,
    extracted: &mut ExtractedFiles,
) -> Vec<NativeField> {
    let mut fields = NativeFields::default();
    let normalized = &config.normalized;
    let copy_value = |path| normalized.get_field(path).value.clone();
    let get_text =
        |path| normalized.get_field(path).as_str().filter(|text| !text.trim().is_empty());
    fields.add_field("apiVersion", "oc-upi/v1", &[]);
    fields.add_field("name", config.cluster_name(), &[]);
    fields.add_field("baseDomain", copy_value("baseDomain"), &[]);
    fields.add_field("release", config.release.to_string(), &[]);
    fields.add_field("platform", platform.name(), &[]);
    fields.add_field(
        "architecture",
        copy_value("controlPlane.architecture"),
        &["controlPlane.architecture"],
    );
    fields.add_field("osImageStream", copy_value("osImageStream"), &["osImageStream"]);
    fields.add_field("fips", copy_value("fips"), &["fips"]);
    let pull_secret =
        get_text("pullSecret").map(|text| extracted.extract_secret("pull-secret.json", text));
    fields.add_field("pullSecret", pull_secret, &[]);
    fields.add_field("sshKey", get_text("sshKey").map(str::trim), &["sshKey"]);
    let bundle = get_text("additionalTrustBundle").map(|text| extracted.extract_certificates(text));
    fields.add_field("trustBundle", bundle, &["additionalTrustBundle"]);
    let listed = normalized
        .get_field("networking.machineNetwork")
        .iter_items()
        .map(|entry| entry.get_child("cidr"));
    let machine = collect_values(
        listed.chain([normalized.get_field("networking.machineCIDR")]).filter(Field::is_set),
    );
    let mapped_paths = &["networking.machineNetwork", "networking.machineCIDR"];
    fields.add_field("network", json!({"machine": machine}), mapped_paths);
    add_inventory_fields(config, platform, &mut fields);

    let http =
        get_text("proxy.httpProxy").map(|url| extracted.extract_proxy_url("http-proxy", url));
    let https =
        get_text("proxy.httpsProxy").map(|url| extracted.extract_proxy_url("https-proxy", url));
    let no_proxy: Vec<_> = config.no_proxy_entries().collect();
    let proxy = json!({"http": http, "https": https, "noProxy": no_proxy});
    fields.add_field("proxy", proxy, &["proxy.httpProxy", "proxy.httpsProxy"]);
    let rules = config.mirror_rules().map(|rule| rule.value);
    let sources: Value =
        rules.map(|rule| json!({"source": rule["source"], "mirrors": rule["mirrors"]})).collect();
    fields.add_field(
        "mirror",
        json!({"sources": sources}),
        &["imageDigestSources", "imageContentSources"],
    );
    match platform {
        Platform::Vsphere => add_vsphere_fields(config, extracted, &mut fields),
        Platform::Aws => add_aws_fields(config, &mut fields),
        Platform::Gcp => add_gcp_fields(config, &mut fields),
        Platform::BareMetal | Platform::Aro => {}
    }
    fields.0
}

fn add_inventory_fields(config: &InstallConfig, platform: Platform, fields: &mut NativeFields) {
    let mut pools = config.get_field("compute").iter_items();
    let worker_pool = pools.find(|pool| pool.get_child("name").as_text() == "worker");
    // With 0 replicas, as the UPI guide has it, the user boots the workers and their number is unknown.
    let workers = worker_pool.and_then(|pool| get_positive_replicas(&pool));
    let masters = config.master_replicas();
    let arbiters = get_positive_replicas(&config.get_field("arbiter"));
    // `masters: 1` would mean that the master bootstraps in place.
    let needs_bootstrap_node = masters == 1 && !config.is_bootstrap_in_place();
    if platform == Platform::BareMetal && (needs_bootstrap_node || arbiters.is_some()) {
        let counts =
            [("master", u16::try_from(masters).ok()), ("arbiter", arbiters), ("worker", workers)];
        let mut nodes = vec![json!({"name": "bootstrap", "role": "bootstrap"})];
        for (role, count) in counts {
            let numbers = 0..count.unwrap_or(0);
            nodes.extend(
                numbers.map(|number| json!({"name": format!("{role}-{number}"), "role": role})),
            );
        }
        return fields.add_field("nodes", nodes, &[]);
    }
    fields.add_field("masters", (masters != 3).then_some(masters), &["controlPlane.replicas"]);
    fields.add_field("workers", workers.or((masters == 1).then_some(0)), &[]);
    let disk = config.get_field("bootstrapInPlace.installationDisk");
    fields.add_field("nodeDefaults", json!({"disk": disk.value}), &["bootstrapInPlace"]);
    // The installer requires one of these hosts for each replica, so the replicas must stay.
    let has_hosts = config.get_field("platform.vsphere.hosts").is_set();
    fields.add_field("keepMachineSets", has_hosts && workers.is_some(), &[]);
}

fn get_positive_replicas(pool: &Field) -> Option<u16> {
    u16::try_from(pool.get_child("replicas").as_i64()?).ok().filter(|count| *count > 0)
}

fn add_vsphere_fields(
    config: &InstallConfig,
    extracted: &mut ExtractedFiles,
    fields: &mut NativeFields,
) {
    let vsphere = config.normalized.get_field("platform.vsphere").value;
    let is_zonal = config.release.has_vsphere_failure_domains();
    let vcenter = if is_zonal { &vsphere["vcenters"][0] } else { vsphere };
    let Some(password) = vcenter["password"].as_str().filter(|text| !text.is_empty()) else {
        return;
    };
    let password = extracted.extract_secret("vcenter-password", password);
    let section = if is_zonal {
        let failure_domains = as_list(&vsphere["failureDomains"]).iter().map(build_failure_domain);
        json!({
            "server": vcenter["server"],
            "port": vcenter["port"],
            "user": vcenter["user"],
            "password": password,
            "failureDomains": failure_domains.collect::<Value>(),
        })
    } else {
        json!({
            "server": vsphere["vCenter"],
            "user": vsphere["username"],
            "password": password,
            "datacenter": vsphere["datacenter"],
            "cluster": vsphere["cluster"],
            "datastore": vsphere["defaultDatastore"],
            "network": vsphere["network"],
            "folder": vsphere["folder"],
            "resourcePool": vsphere["resourcePool"],
        })
    };
    let mapped_paths = &[
        "platform.vsphere.vcenters",
        "platform.vsphere.failureDomains",
        "platform.vsphere.vCenter",
        "platform.vsphere.defaultDatastore",
    ];
    fields.add_field("vsphere", section, mapped_paths);
}

fn build_failure_domain(domain: &Value) -> Value {
    let topology = &domain["topology"];
    json!({
        "name": domain["name"],
        "region": domain["region"],
        "zone": domain["zone"],
        "datacenter": topology["datacenter"],
        "cluster": topology["computeCluster"],
        "datastore": topology["datastore"],
        "network": topology["networks"][0],
        "folder": topology["folder"],
        "resourcePool": topology["resourcePool"],
    })
}

fn add_aws_fields(config: &InstallConfig, fields: &mut NativeFields) {
    let aws = config.normalized.get_field("platform.aws");
    let ids = aws.get_field("vpc.subnets").iter_items().map(|subnet| subnet.get_child("id"));
    fields.add_field("aws", build_cloud_section(config, &aws), &["platform.aws.region"]);
    // `aws.subnets` accepts only IDs; anything else stays in `installConfig`.
    let is_hex = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_id = |id: &Field| id.as_text().strip_prefix("subnet-").is_some_and(is_hex);
    let ids = ids.chain(aws.get_child("subnets").iter_items()).filter(is_id);
    fields.add_field(
        "aws.subnets",
        collect_values(ids),
        &["platform.aws.subnets", "platform.aws.vpc"],
    );
    fields.add_field(
        "aws.privateZone",
        aws.value["hostedZone"].clone(),
        &["platform.aws.hostedZone"],
    );
    fields.add_field("aws.tags", aws.value["userTags"].clone(), &["platform.aws.userTags"]);
}

fn add_gcp_fields(config: &InstallConfig, fields: &mut NativeFields) {
    let gcp = config.normalized.get_field("platform.gcp");
    let mut section = build_cloud_section(config, &gcp);
    section["project"] = gcp.value["projectID"].clone();
    fields.add_field("gcp", section, &["platform.gcp.region", "platform.gcp.projectID"]);
    let network = json!({
        "name": gcp.value["network"],
        "project": gcp.value["networkProjectID"],
        "controlPlaneSubnet": gcp.value["controlPlaneSubnet"],
        "computeSubnet": gcp.value["computeSubnet"],
    });
    fields.add_field("gcp.network", network, &["platform.gcp.network"]);
    let to_entry =
        |label: Field| (label.get_child("key").as_text().to_owned(), label.value["value"].clone());
    let labels: Value = gcp.get_child("userLabels").iter_items().map(to_entry).collect();
    fields.add_field("gcp.labels", labels, &["platform.gcp.userLabels"]);
}

/// The fields that the `aws` and `gcp` sections share.
fn build_cloud_section(config: &InstallConfig, platform: &Field) -> Value {
    let get_zones = |pool| {
        config
            .normalized
            .get_field(pool)
            .get_child("platform")
            .get_child(config.platform_name())
            .get_child("zones")
    };
    let master_zones = get_zones("controlPlane").value;
    let worker_zones = get_zones("compute[0]").value;
    json!({
        "region": platform.value["region"],
        "zones": (master_zones == worker_zones).then_some(master_zones),
        "private": config.get_field("publish").as_text() == "Internal",
        "credentialsMode": config.get_field("credentialsMode").value,
    })
}

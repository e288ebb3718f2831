//! iPXE, PXELINUX and GRUB entries for each MAC address.
//!
//! An entry installs unattended only if `serve` returns the kernel for its MAC address. Otherwise
//! it boots the local disk, unless the operator selects the install at the console.

use anyhow::Result;
use serde::Serialize;
use url::{Host, Position, Url};

use super::install_arguments::{
    InstallSourceArguments, build_install_arguments, format_url_or_placeholder,
};
use crate::base::file_set::{FileMode, FileSet};
use crate::base::template::{CompiledTemplate, Template, quote_shell_argument, template};
use crate::model::boot_paths::{BOOT_DIRECTORY, BootImageKind, BootLoader, get_gated_kernel_path};
use crate::model::build_context::BuildContext;
use crate::model::cluster::{MacAddress, Node};
use crate::model::install_plan::InstallPlan;

/// How long an entry waits for the operator to select the install.
const PROMPT_SECONDS: u32 = 5;

fn get_loader_template(loader: BootLoader) -> Template {
    match loader {
        BootLoader::Ipxe => template!("boot/entry.ipxe"),
        BootLoader::Pxelinux => template!("boot/pxelinux.cfg"),
        BootLoader::Grub => template!("boot/grub.cfg"),
    }
}

/// An entry that prints `reason`, which must need no quoting, and boots the local disk.
pub(crate) fn render_local_boot_entry(loader: BootLoader, reason: &str) -> Result<String> {
    get_loader_template(loader).render(EntryVariables::for_local_boot(reason))
}

#[derive(Serialize)]
struct EntryVariables<'a> {
    is_default_config: bool,
    install: Option<InstallVariables<'a>>,
    /// Why the entry boots the local disk, if it does.
    reason: &'a str,
    prompt_seconds: u32,
}

impl<'a> EntryVariables<'a> {
    fn for_local_boot(reason: &'a str) -> Self {
        Self { is_default_config: false, install: None, reason, prompt_seconds: PROMPT_SECONDS }
    }
}

#[derive(Serialize)]
struct InstallVariables<'a> {
    fqdn: &'a str,
    /// `None` if the loader cannot reach the boot server.
    gated_kernel: Option<String>,
    kernel: &'a str,
    initramfs: &'a str,
    source: &'a InstallSourceArguments,
    arguments: &'a str,
}

struct LoaderRenderer {
    loader: BootLoader,
    template: CompiledTemplate,
    /// What precedes a path on the boot server, if the loader can reach it.
    http_prefix: Option<String>,
    kernel: String,
    initramfs: String,
}

impl LoaderRenderer {
    fn new(context: &BuildContext, loader: BootLoader) -> Result<Self> {
        let http_prefix =
            format_http_prefix(loader, &Url::parse(&format_url_or_placeholder(context, ""))?);
        let tftp_prefix = if loader == BootLoader::Grub { "/" } else { "" };
        let image_prefix = http_prefix.as_deref().unwrap_or(tftp_prefix);
        Ok(Self {
            loader,
            template: CompiledTemplate::new(get_loader_template(loader))?,
            kernel: format!("{image_prefix}{}", BootImageKind::Kernel.get_url_path(context)),
            initramfs: format!("{image_prefix}{}", BootImageKind::Initramfs.get_url_path(context)),
            http_prefix,
        })
    }

    fn render_install_entry(
        &self,
        node: &Node,
        mac: MacAddress,
        source: &InstallSourceArguments,
        arguments: &[String],
    ) -> Result<String> {
        let gated_kernel =
            self.http_prefix.clone().map(|prefix| prefix + &get_gated_kernel_path(mac));
        let reason = match gated_kernel {
            Some(_) => "The boot server did not offer the installer",
            None => "This loader cannot ask the boot server whether to install",
        };
        let install = InstallVariables {
            fqdn: &node.fqdn,
            gated_kernel,
            kernel: &self.kernel,
            initramfs: &self.initramfs,
            source,
            arguments: &join_arguments(self.loader, arguments),
        };
        self.template.render(&EntryVariables {
            install: Some(install),
            ..EntryVariables::for_local_boot(reason)
        })
    }
}

/// `base_url` in the syntax of `loader`. GRUB has no HTTPS, and PXELINUX neither HTTPS nor IPv6.
fn format_http_prefix(loader: BootLoader, base_url: &Url) -> Option<String> {
    let is_http = base_url.scheme() == "http";
    let is_ipv6 = matches!(base_url.host(), Some(Host::Ipv6(_)));
    match loader {
        BootLoader::Ipxe => Some(base_url.to_string()),
        BootLoader::Pxelinux => (is_http && !is_ipv6).then(|| base_url.to_string()),
        BootLoader::Grub => is_http.then(|| {
            let authority = &base_url[Position::BeforeHost..Position::AfterPort];
            format!("(http,{authority}){}", base_url.path())
        }),
    }
}

pub(super) struct BootEntryRenderer<'a> {
    context: &'a BuildContext,
    source: InstallSourceArguments,
    loaders: Vec<LoaderRenderer>,
}

impl<'a> BootEntryRenderer<'a> {
    pub(crate) fn new(context: &'a BuildContext) -> Result<Self> {
        let loaders =
            BootLoader::ALL.into_iter().map(|loader| LoaderRenderer::new(context, loader));
        Ok(Self {
            context,
            source: InstallSourceArguments::new(context),
            loaders: loaders.collect::<Result<_>>()?,
        })
    }

    pub(crate) fn add_default_configs(&self, files: &mut FileSet) -> Result<()> {
        let variables = EntryVariables {
            is_default_config: true,
            ..EntryVariables::for_local_boot("This machine has no boot entry")
        };
        for renderer in &self.loaders {
            let path = format!("{BOOT_DIRECTORY}/{}", renderer.loader.default_config_path());
            files.add(path, FileMode::Public, renderer.template.render(&variables)?);
        }
        Ok(())
    }

    pub(crate) fn add_node_entries(&self, files: &mut FileSet, plan: &InstallPlan) -> Result<()> {
        let node = plan.node;
        let Some(mac) = node.mac else { return Ok(()) };
        let mut arguments = build_install_arguments(self.context, plan);
        arguments.extend_from_slice(&plan.network_arguments);
        for renderer in &self.loaders {
            // An install erases the disk, so there is no default.
            let entry = if plan.has_install_disk() {
                renderer.render_install_entry(node, mac, &self.source, &arguments)?
            } else {
                let reason = format!("{} has no disk in cluster.yaml", node.name);
                renderer.template.render(&EntryVariables::for_local_boot(&reason))?
            };
            let path = format!("{BOOT_DIRECTORY}/{}", renderer.loader.format_entry_path(mac));
            files.add(path, FileMode::Public, entry);
        }
        Ok(())
    }
}

/// Only GRUB has quoting, which is like a shell's.
fn join_arguments(loader: BootLoader, arguments: &[String]) -> String {
    match loader {
        BootLoader::Ipxe | BootLoader::Pxelinux => arguments.join(" "),
        BootLoader::Grub => {
            let quoted: Vec<_> =
                arguments.iter().map(|argument| quote_shell_argument(argument)).collect();
            quoted.join(" ")
        }
    }
}

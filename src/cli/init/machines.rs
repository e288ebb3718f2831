//! The options and prompts of `init` for the topology, the network and the nodes.

use std::net::Ipv4Addr;

use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipnet::Ipv4Net;

use super::prompt::{format_choices, get_or_prompt, is_interactive, parse_choice, prompt_value};
use crate::cli::terminal;
use crate::commands::init::{
    HostNetwork, LabLayout, LabNetwork, LabNode, StarterMachines, Topology, detect_host_networks,
};
use crate::model::cluster::schema::format::normalize_text;
use crate::model::cluster::{MacAddress, Platform};

const EXAMPLE_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 0), 24);
const MAX_WORKERS: u16 = 2_000;
/// The response that matches each node's interface by its MAC address.
const AUTOMATIC_INTERFACE: &str = "auto";

#[derive(clap::Args)]
#[group(id = "machines", multiple = true)]
#[command(next_help_heading = "Topology and network")]
pub(super) struct MachineArgs {
    /// Three masters with workers, three masters alone, or one node [default: standard]
    #[arg(long, ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Topology::ALL.map(Topology::name)).try_map(|name| parse_choice(&name, &Topology::ALL, Topology::name)))]
    topology: Option<Topology>,
    /// The number of workers of a standard cluster [default: 2; in a cloud, 3]
    #[arg(long, value_name = "COUNT", value_parser = parse_worker_count)]
    workers: Option<u16>,
    #[command(flatten)]
    network: NetworkArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "network", multiple = true)]
struct NetworkArgs {
    /// The nodes' IPv4 subnet [default: an example; on a terminal, this host's]
    #[arg(long, value_name = "CIDR", value_parser = parse_subnet)]
    machine_network: Option<Ipv4Net>,
    /// The nodes' default gateway [default: this host's, or the subnet's first address]
    #[arg(long, value_name = "IP")]
    gateway: Option<Ipv4Addr>,
    /// The host that runs `oc-upi serve` [default: this host's address in the subnet]
    #[arg(long, value_name = "IP")]
    helper_address: Option<Ipv4Addr>,
    /// The nodes' DNS server [default: the helper]
    #[arg(long, value_name = "IP")]
    dns: Option<Ipv4Addr>,
    /// The nodes' NTP server [default: the helper]
    #[arg(long, value_name = "HOST", value_parser = |text: &str| normalize_text("host", text))]
    ntp: Option<String>,
    /// The address behind api, api-int and *.apps [default: the helper]
    #[arg(long, value_name = "IP")]
    load_balancer: Option<Ipv4Addr>,
    /// The first node's address; the others follow it [default: the subnet's tenth]
    #[arg(long, value_name = "IP")]
    first_address: Option<Ipv4Addr>,
    /// The disk that the install erases on each bare-metal node [default: /dev/sda]
    #[arg(long, value_name = "DEVICE", value_parser = |text: &str| normalize_text("disk", text))]
    disk: Option<String>,
    /// The nodes' network interface; `auto` matches it by MAC address [default: auto; on vSphere,
    /// ens192]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| normalize_text("interface", text))]
    interface: Option<String>,
}

impl MachineArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.topology.is_none() && self.workers.is_none() && self.network == NetworkArgs::default()
    }
}

pub(super) fn prompt_machines(args: MachineArgs, platform: Platform) -> Result<StarterMachines> {
    let (topology, worker_count) = prompt_topology(&args, platform)?;
    if platform.is_on_premises() {
        let layout = prompt_layout(args.network, platform, topology, worker_count)?;
        return Ok(StarterMachines::OnPremises(Box::new(layout)));
    }
    ensure!(
        args.network == NetworkArgs::default(),
        "the network and disk options are for bare-metal and vsphere, not for platform {}",
        platform.name()
    );
    Ok(StarterMachines::Cloud { worker_count })
}

fn prompt_topology(args: &MachineArgs, platform: Platform) -> Result<(Topology, u16)> {
    let choices: &[Topology] = match platform {
        Platform::BareMetal => &Topology::ALL,
        Platform::Vsphere | Platform::Aws | Platform::Gcp => {
            &[Topology::Standard, Topology::Compact]
        }
        Platform::Aro => &[Topology::Standard],
    };
    let names = format_choices(choices, Topology::name);
    let is_implied = args.workers.is_some() || choices.len() == 1;
    let topology = get_or_prompt(
        args.topology.or(is_implied.then_some(Topology::Standard)),
        &format!("Topology ({names})"),
        Topology::Standard.name(),
        |text| parse_choice(text, choices, Topology::name),
    )?;
    ensure!(
        choices.contains(&topology),
        "platform {} does not support --topology {}; choose one of: {names}",
        platform.name(),
        topology.name()
    );
    if topology != Topology::Standard {
        ensure!(
            args.workers.is_none(),
            "--topology {} has no workers; omit --workers",
            topology.name()
        );
        return Ok((topology, 0));
    }
    let default = if platform.is_on_premises() { 2 } else { 3 };
    Ok((topology, get_or_prompt(args.workers, "Number of workers", default, parse_worker_count)?))
}

fn prompt_layout(
    args: NetworkArgs,
    platform: Platform,
    topology: Topology,
    worker_count: u16,
) -> Result<LabLayout> {
    // A script that specifies no subnet gets the same example on every host.
    let is_example = args.machine_network.is_none() && !is_interactive();
    let host_networks = if is_example { Vec::new() } else { detect_host_networks() };
    let subnet = args.machine_network.map_or_else(|| prompt_subnet(&host_networks), Ok)?;
    let host = host_networks.iter().find(|network| subnet.contains(&network.address.addr()));
    let network = prompt_services(&args, subnet, host, topology)?;
    let allocate_nodes = |text: &str| {
        network.allocate_nodes(topology, worker_count, parse_address_in(text, subnet)?)
    };
    let mut nodes = match args.first_address {
        Some(address) => allocate_nodes(&address.to_string())
            .map_err(|cause| anyhow!("--first-address: {cause}"))?,
        None => {
            let default = network.suggest_first_address().to_string();
            prompt_value(
                "Address of the first node; the others follow it",
                &default,
                allocate_nodes,
            )?
        }
    };
    if platform != Platform::BareMetal {
        ensure!(
            args.disk.is_none(),
            "--disk is for bare-metal, not for platform {}",
            platform.name()
        );
        let interface = prompt_interface(args.interface, "ens192")?;
        return Ok(LabLayout { network, nodes, disk: None, interface });
    }
    prompt_mac_addresses(&mut nodes)?;
    let default_disk =
        if host.is_some_and(HostNetwork::is_libvirt_bridge) { "/dev/vda" } else { "/dev/sda" };
    let label = "Disk to erase on each node";
    let disk = get_or_prompt(args.disk, label, default_disk, |text| normalize_text("disk", text))?;
    let interface = prompt_interface(args.interface, AUTOMATIC_INTERFACE)?;
    Ok(LabLayout { network, nodes, disk: Some(disk), interface })
}

fn prompt_subnet(host_networks: &[HostNetwork]) -> Result<Ipv4Net> {
    for HostNetwork { interface, address, gateway } in host_networks {
        let gateway = gateway.map(|address| format!(", gateway {address}")).unwrap_or_default();
        terminal::print_status(format_args!("This host has {address} on {interface}{gateway}"));
    }
    let default = host_networks.first().map_or(EXAMPLE_SUBNET, |network| network.address.trunc());
    prompt_value(
        "Subnet of the nodes, or this host's interface in it",
        &default.to_string(),
        |text| {
            let named = host_networks.iter().find(|network| network.interface == text);
            named.map_or_else(|| parse_subnet(text), |network| Ok(network.address.trunc()))
        },
    )
}

fn prompt_services(
    args: &NetworkArgs,
    subnet: Ipv4Net,
    host: Option<&HostNetwork>,
    topology: Topology,
) -> Result<LabNetwork> {
    let get_host_address = |index| subnet.hosts().nth(index).unwrap_or(subnet.network());
    let detected_gateway = host
        .and_then(|host| host.gateway.or(host.is_libvirt_bridge().then(|| host.address.addr())));
    let default =
        detected_gateway.filter(|address| subnet.contains(address)).unwrap_or(get_host_address(0));
    let gateway =
        get_or_prompt(args.gateway, "Gateway", default, |text| parse_address_in(text, subnet))?;
    ensure!(subnet.contains(&gateway), "--gateway {gateway} is not in the nodes' subnet, {subnet}");
    let default = host.map_or(get_host_address(1), |host| host.address.addr());
    let label = "Address of the helper, which runs `oc-upi serve`";
    let helper = get_or_prompt(args.helper_address, label, default, parse_address)?;
    let dns = get_or_prompt(args.dns, "DNS server", helper, parse_address)?;
    let ntp =
        get_or_prompt(args.ntp.clone(), "NTP server", helper, |text| normalize_text("host", text))?;
    let load_balancer = match topology {
        Topology::SingleNode => args.load_balancer,
        Topology::Standard | Topology::Compact => {
            Some(get_or_prompt(args.load_balancer, "Load balancer", helper, parse_address)?)
        }
    };
    Ok(LabNetwork { subnet, gateway, helper, dns, ntp, load_balancer })
}

fn prompt_mac_addresses(nodes: &mut [LabNode]) -> Result<()> {
    if !is_interactive() {
        return Ok(());
    }
    terminal::print_status(
        "Enter each machine's MAC address, or keep the default for a new virtual machine.",
    );
    for index in 0..nodes.len() {
        let (previous_nodes, node) = (&nodes[..index], &nodes[index]);
        let label = format!("MAC address of {} ({})", node.name, node.address);
        nodes[index].mac = prompt_value(&label, &node.mac.to_string(), |text| {
            let mac: MacAddress = text.parse()?;
            match previous_nodes.iter().find(|other| other.mac == mac) {
                Some(other) => Err(format!("{mac} is already the address of {}", other.name)),
                None => Ok(mac),
            }
        })?;
    }
    Ok(())
}

fn prompt_interface(option: Option<String>, default: &str) -> Result<Option<String>> {
    let label = format!(
        "Network interface of the nodes, or {AUTOMATIC_INTERFACE} to match it by MAC address"
    );
    let name = get_or_prompt(option, &label, default, |text| normalize_text("interface", text))?;
    Ok(Some(name).filter(|name| name != AUTOMATIC_INTERFACE))
}

fn parse_worker_count(text: &str) -> Result<u16, String> {
    let count = text.parse().ok().filter(|count| *count <= MAX_WORKERS);
    count.ok_or_else(|| format!("expected an integer from 0 to {MAX_WORKERS}"))
}

/// Also accepts a host's address with its prefix length, as `ip address` prints it.
fn parse_subnet(text: &str) -> Result<Ipv4Net, String> {
    let subnet =
        text.parse::<Ipv4Net>().ok().filter(|subnet| (8..=29).contains(&subnet.prefix_len()));
    let expected = "expected an IPv4 subnet from /8 to /29, such as 192.168.22.0/24";
    subnet.map(|subnet| subnet.trunc()).ok_or_else(|| expected.to_owned())
}

fn parse_address(text: &str) -> Result<Ipv4Addr, String> {
    text.parse().map_err(|_| "expected an IPv4 address such as 192.168.22.2".to_owned())
}

fn parse_address_in(text: &str, subnet: Ipv4Net) -> Result<Ipv4Addr, String> {
    let address = parse_address(text)?;
    let is_host = subnet.network() < address && address < subnet.broadcast();
    is_host.then_some(address).ok_or_else(|| format!("expected a host address in {subnet}"))
}

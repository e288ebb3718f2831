//! Units that Ignition writes but systemd refuses to load.
//!
//! Source: the `*_verify` functions in `src/core`, `src/basic/unit-name.c` and
//! `src/shared/mount-setup.c` of redhat-plumbers/systemd-rhel9 9eeaa92927.

use super::unit_settings::UnitSettings;
use crate::base::diagnostics::{Report, rules};
use crate::base::yaml::Field;
use crate::model::ignition::paths::escape_unit_path;

rules! {
    INVALID_UNIT = "systemd-unit-invalid": "systemd refuses to load a unit of a MachineConfig, so the unit and all that require it never start.";
}

const MAX_UNIT_NAME_LENGTH: usize = 255;
const COMMAND_KEYS: &[&str] = &[
    "ExecCondition",
    "ExecStartPre",
    "ExecStart",
    "ExecStartPost",
    "ExecReload",
    "ExecStop",
    "ExecStopPost",
];
const SERVICE_TYPES: &[&str] =
    &["simple", "exec", "forking", "oneshot", "dbus", "notify", "notify-reload", "idle"];
const SOCKET_TRIGGERS: &[&str] = &[
    "ListenStream",
    "ListenDatagram",
    "ListenSequentialPacket",
    "ListenFIFO",
    "ListenNetlink",
    "ListenSpecial",
    "ListenMessageQueue",
    "ListenUSBFunction",
];
const TIMER_TRIGGERS: &[&str] = &[
    "OnCalendar",
    "OnActiveSec",
    "OnBootSec",
    "OnStartupSec",
    "OnUnitActiveSec",
    "OnUnitInactiveSec",
    "OnClockChange",
    "OnTimezoneChange",
];
const PATH_TRIGGERS: &[&str] =
    &["PathExists", "PathExistsGlob", "PathChanged", "PathModified", "DirectoryNotEmpty"];
const API_MOUNT_POINTS: &[&str] = &[
    "/dev",
    "/dev/console",
    "/dev/pts",
    "/dev/shm",
    "/proc",
    "/proc/kmsg",
    "/proc/sys",
    "/run",
    "/sys",
    "/sys/firmware/efi/efivars",
    "/sys/fs/bpf",
    "/sys/fs/cgroup",
    "/sys/fs/pstore",
    "/sys/fs/selinux",
    "/sys/kernel/security",
];

/// Why systemd refuses a unit. Neither text quotes the unit, which may contain a secret.
struct UnitDefect {
    problem: String,
    help: String,
}

impl UnitDefect {
    fn new(problem: impl Into<String>, help: impl Into<String>) -> Self {
        Self { problem: problem.into(), help: help.into() }
    }
}

/// Checks the units of a decoded Ignition `config`.
pub(super) fn check_units(config: &Field, report: &mut Report) {
    for unit in config.get_field("systemd.units").iter_items() {
        let name_field = unit.get_child("name");
        let name = name_field.as_text();
        if !is_valid_unit_name(name) {
            let message = format!("{name:?} is not a valid systemd unit name");
            let help =
                "use up to 255 letters, digits and `:-_.\\@`; `systemd-escape` encodes others";
            report.add_error(&INVALID_UNIT, &name_field, message, help);
            continue;
        }
        check_dropin_names(&unit, report);
        if unit.get_child("mask").is_true() || has_dropin_among_files(name, config) {
            continue;
        }
        let settings = UnitSettings::from_unit(&unit);
        if unit.get_child("contents").as_str().is_none() {
            check_service_override(&name_field, &settings, report);
        } else if let Err(UnitDefect { problem, help }) = verify_unit(name, &settings) {
            let message = format!("systemd refuses to load {name}: {problem}");
            report.add_error(&INVALID_UNIT, &name_field, message, help);
        }
    }
}

fn is_valid_unit_name(name: &str) -> bool {
    let (stem, unit_type) = name.rsplit_once('.').unwrap_or_default();
    name.len() <= MAX_UNIT_NAME_LENGTH
        && unit_type != "snapshot"
        && !stem.is_empty()
        && !stem.starts_with('@')
        && stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || b":-_.\\@".contains(&byte))
}

fn check_dropin_names(unit: &Field, report: &mut Report) {
    for name in unit.get_child("dropins").iter_items().map(|dropin| dropin.get_child("name")) {
        if name.as_text().contains('/') || name.as_text().starts_with('.') {
            let message = format!("systemd does not read the drop-in {:?}", name.as_text());
            report.add_error(&INVALID_UNIT, name, message, "use a name such as 10-limits.conf");
        }
    }
}

/// A drop-in under `storage.files` may supply or reset any setting.
fn has_dropin_among_files(unit_name: &str, config: &Field) -> bool {
    let directory = format!("/etc/systemd/system/{unit_name}.d/");
    let mut files = config.get_field("storage.files").iter_items();
    files.any(|file| file.get_child("path").as_text().starts_with(&directory))
}

/// The node's own unit file is unknown, so this is a warning.
fn check_service_override(name: &Field, settings: &UnitSettings, report: &mut Report) {
    let commands: Vec<_> = settings.iter_values("Service", "ExecStart").collect();
    let is_oneshot = settings.get_last("Service", "Type") == Some("oneshot");
    if !commands.is_empty() && !commands.contains(&"") && !is_oneshot {
        let message = format!(
            "a drop-in adds a second ExecStart= to {}, which systemd allows only with Type=oneshot",
            name.as_text()
        );
        let help = "put an empty `ExecStart=` line before it to replace the original command";
        report.add_warning(&INVALID_UNIT, name, message, help);
    }
}

fn verify_unit(name: &str, settings: &UnitSettings) -> Result<(), UnitDefect> {
    if settings.has_invalid_header {
        return Err(UnitDefect::new("a section header is invalid", "write it as `[Section]`"));
    }
    let (stem, unit_type) = name.rsplit_once('.').unwrap_or_default();
    match unit_type {
        "service" => verify_service(settings),
        "mount" => verify_mount(stem, settings),
        "automount" => verify_name_matches_path(stem, "Automount", "Where", settings),
        "swap" => verify_name_matches_path(stem, "Swap", "What", settings),
        "socket" => verify_trigger("Socket", SOCKET_TRIGGERS, settings),
        "timer" => verify_trigger("Timer", TIMER_TRIGGERS, settings),
        "path" => verify_trigger("Path", PATH_TRIGGERS, settings),
        _ => Ok(()),
    }
}

fn verify_service(settings: &UnitSettings) -> Result<(), UnitDefect> {
    for key in COMMAND_KEYS {
        if !settings.iter_values("Service", key).all(has_valid_executable) {
            let problem = format!("{key}= has neither an absolute path nor an executable name");
            return Err(UnitDefect::new(problem, "start the command with an absolute path"));
        }
    }
    let start_count = settings.count_list_items("Service", &["ExecStart"]);
    let has_bus_name = settings.get_last("Service", "BusName").is_some();
    let default_type = if has_bus_name {
        "dbus"
    } else if start_count > 0 {
        "simple"
    } else {
        "oneshot"
    };
    let types = settings.iter_values("Service", "Type");
    let service_type = types.filter(|name| SERVICE_TYPES.contains(name)).last();
    let service_type = service_type.unwrap_or(default_type);
    let is_oneshot = service_type == "oneshot";
    let success_action = settings.get_last("Unit", "SuccessAction");
    let can_omit_start = success_action.is_some_and(|action| action != "none")
        || (settings.count_list_items("Service", &["ExecStop"]) > 0
            && settings.is_enabled("Service", "RemainAfterExit"));
    let restart_policy = settings.get_last("Service", "Restart");

    let (problem, help) = if start_count == 0 && !(is_oneshot && can_omit_start) {
        ("[Service] has no ExecStart=", "add it; to change an existing unit, use `dropins`")
    } else if start_count > 1 && !is_oneshot {
        ("it has more than one ExecStart=", "set Type=oneshot, or use ExecStartPre=")
    } else if is_oneshot && matches!(restart_policy, Some("always" | "on-success")) {
        ("Type=oneshot excludes Restart=always and on-success", "use Restart=on-failure")
    } else if is_oneshot && settings.get_last("Service", "ExitType") == Some("cgroup") {
        ("Type=oneshot excludes ExitType=cgroup", "remove ExitType=")
    } else if service_type == "dbus" && !has_bus_name {
        ("it has Type=dbus but no BusName=", "add BusName=")
    } else {
        return Ok(());
    };
    Err(UnitDefect::new(problem, help))
}

/// systemd ignores an invalid command that has the `-` prefix. A `%` specifier may expand to `/`.
fn has_valid_executable(command: &str) -> bool {
    let first_word = command.split_whitespace().next().unwrap_or_default();
    let unquoted = first_word.trim_start_matches(['"', '\'']);
    let executable = unquoted.trim_start_matches(['-', '@', ':', '+', '!']);
    let ignores_failure = unquoted[..unquoted.len() - executable.len()].contains('-');
    let is_relative_path = executable.contains('/') && !executable.starts_with(['/', '%']);
    ignores_failure || !(is_relative_path || executable.ends_with('/'))
}

fn verify_mount(stem: &str, settings: &UnitSettings) -> Result<(), UnitDefect> {
    verify_name_matches_path(stem, "Mount", "Where", settings)?;
    if let Some(path) = API_MOUNT_POINTS.iter().find(|path| escape_unit_path(path) == stem) {
        let problem = format!("{path} is an API file system that systemd mounts itself");
        return Err(UnitDefect::new(problem, "use another mount point"));
    }
    if settings.get_last("Mount", "What").is_none() && stem != "-" {
        return Err(UnitDefect::new("[Mount] has no What=", "set What= to the device or share"));
    }
    Ok(())
}

fn verify_name_matches_path(
    stem: &str,
    section: &str,
    key: &str,
    settings: &UnitSettings,
) -> Result<(), UnitDefect> {
    let path = settings.get_last(section, key);
    let literal_path = path.filter(|path| path.starts_with('/') && !path.contains('%'));
    if literal_path.is_some_and(|path| escape_unit_path(path) != stem) {
        let suffix = section.to_lowercase();
        let help =
            format!("use the name that `systemd-escape --path --suffix={suffix} PATH` prints");
        return Err(UnitDefect::new(format!("its name does not match the path in {key}="), help));
    }
    Ok(())
}

fn verify_trigger(section: &str, keys: &[&str], settings: &UnitSettings) -> Result<(), UnitDefect> {
    if settings.count_list_items(section, keys) == 0 {
        let help = format!("add one of {}=", keys.join("=, "));
        return Err(UnitDefect::new(format!("[{section}] has no trigger"), help));
    }
    Ok(())
}

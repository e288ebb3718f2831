//! Validation by the programs that read these files on a node.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{
    IPV6_ONLY, NETWORKS, build_sealed, decode_files, read_network_arguments, read_node_config,
};
use crate::sandbox::{CommandResult, Sandbox, get_project_path};

fn find_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut find = Command::new("find");
    let result =
        CommandResult::from_command(find.arg(directory).args(["-name", &format!("*.{extension}")]))
            .assert_success();
    result.stdout.lines().map(PathBuf::from).collect()
}

/// Builds that together have every kind of network, each with its nodes' names.
fn build_network_variants() -> impl Iterator<Item = (Sandbox, Vec<String>)> {
    let variants = [("bare-metal", NETWORKS), ("bare-metal", IPV6_ONLY), ("dual-stack", "{}")];
    variants.into_iter().map(|(example, patch)| {
        let sandbox = build_sealed(example, patch);
        let nodes = find_files(&sandbox.get_path("out/boot/nodes"), "ign");
        let names = nodes.iter().map(|path| path.file_stem().unwrap().display().to_string());
        (sandbox, names.collect())
    })
}

#[test]
#[ignore = "needs ignition-validate"]
fn ignition_validate_accepts_every_example_config() {
    let examples =
        find_files(&get_project_path("examples"), "yaml").into_iter().filter_map(|path| {
            let directory = path.strip_prefix(get_project_path("examples")).ok()?.to_str()?;
            let example = directory.strip_suffix("/cluster.yaml")?;
            let platform =
                Sandbox::from_example(example).parse_file("cluster.yaml")["platform"].clone();
            (platform != "aro").then(|| build_sealed(example, "{}"))
        });
    let proxy = "proxy: {http: 'http://me:password@proxy.example.com', through: [bootServer]}";
    let patches =
        ["bootServer: null".to_owned(), format!("bootServer: http://a.example.net\n{proxy}")];
    let variants = patches.iter().map(|patch| build_sealed("bare-metal", patch));
    let mut validated_count = 0;
    for sandbox in
        examples.chain(variants).chain(build_network_variants().map(|(sandbox, _)| sandbox))
    {
        for path in find_files(&sandbox.get_path("out"), "ign") {
            let config = sandbox.parse_file(path.to_str().unwrap());
            if config["ignition"]["version"].as_str().unwrap().starts_with("3.") {
                let result =
                    CommandResult::from_command(Command::new("ignition-validate").arg(&path))
                        .assert_success();
                assert_eq!(result.combined_output(), "", "{}", path.display());
                validated_count += 1;
            }
        }
    }
    assert!(validated_count > 80, "only {validated_count} configs were validated");
}

/// The lines that specify where a profile applies and what addresses it sets, normalized.
fn extract_addressing_lines(profiles: &str) -> Vec<String> {
    let keys =
        ["interface-name=", "mac-address=", "address1=", "dns=", "parent=", "mode=", "slave-"];
    let lines = profiles.lines().filter(|line| keys.iter().any(|key| line.starts_with(key)));
    let mut lines: Vec<_> = lines.map(str::to_lowercase).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs NetworkManager's nm-initrd-generator and nmcli"]
fn network_manager_reads_the_same_network_from_arguments_and_keyfiles() {
    let generator = ["/usr/lib/NetworkManager", "/usr/libexec"]
        .map(|directory| Path::new(directory).join("nm-initrd-generator"));
    let generator = generator.iter().find(|path| path.exists()).expect("nm-initrd-generator");
    for (sandbox, nodes) in build_network_variants() {
        for node in nodes {
            let mut generate = Command::new(generator);
            generate
                .args(["--stdout", "--"])
                .args(read_network_arguments(&sandbox, &node).split(' '));
            let generated = CommandResult::from_command(&mut generate)
                .assert_success()
                .assert_output_lacks("<warn>")
                .stdout;

            let mut normalized = String::new();
            for (path, keyfile) in decode_files(&read_node_config(&sandbox, &node)) {
                if path.ends_with(".nmconnection") {
                    sandbox.write_file("keyfile", &keyfile);
                    let mut nmcli = Command::new("nmcli");
                    nmcli.args("--offline connection modify connection.autoconnect yes".split(' '));
                    nmcli.stdin(fs::File::open(sandbox.get_path("keyfile")).unwrap());
                    let output = CommandResult::from_command(&mut nmcli).assert_success().stdout;
                    // nmcli drops unknown keys, and prints a gateway as part of the address.
                    for line in keyfile.lines().map(|line| line.trim_start_matches("gateway=")) {
                        assert!(
                            output.to_lowercase().contains(&line.to_lowercase()),
                            "{line}\n{output}"
                        );
                    }
                    normalized += &output;
                }
            }
            assert!(generated.contains("[connection]"), "{node}: {generated}");
            if !normalized.is_empty() {
                assert_eq!(
                    extract_addressing_lines(&generated),
                    extract_addressing_lines(&normalized),
                    "{node}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs shellcheck"]
fn shellcheck_accepts_the_install_scripts() {
    let minimal = "{bootServer: null, nodeDefaults: {disk: null}}";
    let hints = "nodeDefaults: {disk: {model: SSD}, multipath: true}";
    for (example, patch) in [
        ("dual-stack", "{}"),
        ("single-node", "{}"),
        ("bare-metal", minimal),
        ("bare-metal", hints),
        ("bare-metal", &format!("{{bootServer: null, {hints}}}")),
    ] {
        let sandbox = build_sealed(example, patch);
        for path in ["out/boot/live.ign", "out/boot/nodes/node.ign"]
            .into_iter()
            .filter(|path| sandbox.exists(path))
        {
            let guard =
                &decode_files(&sandbox.parse_file(path))["/usr/local/bin/oc-upi-disk-guard"];
            sandbox.write_file(&format!("{path}.sh"), guard);
        }
        let scripts = find_files(&sandbox.get_path("out/boot"), "sh");
        CommandResult::from_command(Command::new("shellcheck").args(scripts)).assert_success();
    }
}

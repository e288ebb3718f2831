//! The help that is printed, for which the commands' definitions are built on demand.

use crate::sandbox::Sandbox;

#[test]
fn every_listed_command_has_a_description() {
    let sandbox = Sandbox::new();
    for arguments in ["", "--help", "help", "mirror", "mirror -h", "help mirror"] {
        let output = sandbox.run_command(arguments).combined_output();
        let (_, rest) = output.split_once("Commands:\n").unwrap();
        let (commands, _) = rest.split_once("\n\n").unwrap();
        let is_bare_name =
            |line: &str| line.split_whitespace().count() == 1 && !line.starts_with("   ");
        assert!(commands.lines().count() > 5 && !commands.lines().any(is_bare_name), "{output}");
    }
}

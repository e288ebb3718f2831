//! A running `wait` or `deploy`, and polling for a condition.

use std::fs::File;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::sandbox::Sandbox;

const POLL_TIMEOUT: Duration = Duration::from_secs(240);

/// Returns the first value of `poll`.
#[track_caller]
pub(crate) fn wait_until<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(start.elapsed() < POLL_TIMEOUT, "timed out waiting for {description}");
        sleep(Duration::from_millis(100));
    }
}

/// Dropping it kills the process with SIGKILL.
pub(crate) struct RunningCommand {
    child: Child,
    output_directory: Sandbox,
}

impl RunningCommand {
    pub(crate) fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::from_command(sandbox.build_command(arguments))
    }

    pub(crate) fn from_command(mut command: Command) -> Self {
        let output_directory = Sandbox::new();
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(output_directory.get_path(name)).unwrap());
        command.args(["--format", "json"]).stdout(stdout).stderr(stderr);
        Self { child: command.spawn().unwrap(), output_directory }
    }

    pub(crate) fn read_events(&self) -> Vec<Value> {
        // The last line may be incomplete.
        let stdout = self.output_directory.read_file("stdout");
        stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Waits for an event that has all the entries of `expected`.
    #[track_caller]
    pub(crate) fn wait_for_event(&mut self, expected: &Value) -> Value {
        let entries = expected.as_object().unwrap();
        let is_match = |event: &Value| entries.iter().all(|(key, value)| event[key] == *value);
        wait_until(&expected.to_string(), || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            let event = self.read_events().into_iter().find(is_match);
            assert!(event.is_some() || !has_exited, "the command exited without {expected}");
            event
        })
    }

    pub(crate) fn send_interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }

    /// Waits until the process exits with `expected_code`, and returns its events.
    #[track_caller]
    pub(crate) fn wait_for_exit(mut self, expected_code: i32) -> Vec<Value> {
        let status = wait_until("the command's exit", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(expected_code));
        self.read_events()
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let output = ["stdout", "stderr"].map(|name| self.output_directory.read_file(name));
            #[expect(clippy::print_stderr, reason = "the test harness shows it with the failure")]
            {
                eprintln!("{}", output.concat());
            }
        }
    }
}

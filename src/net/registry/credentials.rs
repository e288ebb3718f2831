//! Looks up registry credentials in the locations that podman and docker use.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::base::auth_file::{AuthFile, Credentials};
use crate::base::environment::Environment;
use crate::base::image_ref::Repository;
use crate::base::secret::Secret;
use crate::base::text_file;

/// Auth files in order of precedence.
#[derive(Clone, Default)]
pub(crate) struct CredentialStore {
    files: Vec<AuthFile>,
    /// How to provide missing credentials, if `podman login` doesn't apply.
    hint: Option<&'static str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperOutput {
    username: String,
    secret: String,
}

impl CredentialStore {
    /// Reads only `auth_file` or `$REGISTRY_AUTH_FILE` if set, or else podman's and docker's files.
    pub(crate) fn from_environment(
        environment: &Environment,
        auth_file: Option<&Path>,
    ) -> Result<Self> {
        let explicit_path =
            auth_file.map(Path::to_owned).or_else(|| environment.get_path("REGISTRY_AUTH_FILE"));
        let paths = match explicit_path {
            Some(path) => vec![path],
            None => list_default_auth_files(environment),
        };
        let files = paths.iter().map(|path| read_auth_file(path)).collect::<Result<_>>()?;
        Ok(Self { files, hint: None })
    }

    /// A store without this machine's credentials. `hint` says how to provide missing ones.
    pub(crate) fn empty_with_hint(hint: &'static str) -> Self {
        Self { files: Vec::new(), hint: Some(hint) }
    }

    pub(crate) fn with_fallback(self, fallback: Self) -> Self {
        Self { files: [self.files, fallback.files].concat(), ..self }
    }

    /// Gives a pull secret or an auth file the highest precedence.
    pub(crate) fn prepend_auth_file(&mut self, file: &Secret) -> Result<()> {
        self.files.insert(0, AuthFile::parse(file.expose())?);
        Ok(())
    }

    /// Gives `user:password`, or an auth file's entries for `host`, the highest precedence.
    pub(crate) fn prepend_credentials(&mut self, host: &str, credentials: &Secret) -> Result<()> {
        let file = AuthFile::from_secret(credentials, host)?.select_host(host);
        ensure!(file.iter_entries().next().is_some(), "the auth file has no entry for {host}");
        self.files.insert(0, file);
        Ok(())
    }

    pub(super) fn find_credentials(&self, repository: &Repository) -> Result<Option<Credentials>> {
        self.files
            .iter()
            .find_map(|file| find_in_file(file, repository).transpose())
            .transpose()
            .with_context(|| format!("reading the credentials for {}", repository.host))
    }

    pub(super) fn get_hint(&self) -> &'static str {
        self.hint.unwrap_or("run `podman login` or pass --authfile")
    }
}

/// podman's directory in the user's configuration.
pub(super) fn get_containers_config_directory(environment: &Environment) -> Option<PathBuf> {
    let config_home = environment
        .get_path("XDG_CONFIG_HOME")
        .or_else(|| Some(environment.get_home_directory()?.join(".config")));
    Some(config_home?.join("containers"))
}

fn list_default_auth_files(environment: &Environment) -> Vec<PathBuf> {
    let runtime_directory = match environment.get_path("XDG_RUNTIME_DIR") {
        Some(directory) => directory.join("containers"),
        None => format!("/run/containers/{}", rustix::process::getuid().as_raw()).into(),
    };
    let docker_directory = environment
        .get_path("DOCKER_CONFIG")
        .or_else(|| Some(environment.get_home_directory()?.join(".docker")));
    let paths = [
        Some(runtime_directory.join("auth.json")),
        get_containers_config_directory(environment).map(|directory| directory.join("auth.json")),
        docker_directory.map(|directory| directory.join("config.json")),
    ];
    paths.into_iter().flatten().filter(|path| path.exists()).collect()
}

fn read_auth_file(path: &Path) -> Result<AuthFile> {
    AuthFile::parse(Secret::new(text_file::read_text_file(path)?).expose())
        .with_context(|| format!("reading the auth file {}", path.display()))
}

fn find_in_file(file: &AuthFile, repository: &Repository) -> Result<Option<Credentials>> {
    if let Some(helper) = file.get_credential_helper(&repository.host) {
        return run_credential_helper(helper, &repository.host);
    }
    file.find_entry(&repository.to_string()).map(|entry| entry.decode_credentials()).transpose()
}

fn run_credential_helper(helper: &str, host: &str) -> Result<Option<Credentials>> {
    let program = format!("docker-credential-{helper}");
    let mut command = Command::new(&program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("running {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(host.as_bytes())?;
    }
    let output = child.wait_with_output()?;
    // The helper protocol has no other signal for this case.
    if output.stdout.starts_with(b"credentials not found") {
        return Ok(None);
    }
    ensure!(output.status.success(), "{program} failed ({})", output.status);
    let HelperOutput { username, secret } = serde_json::from_slice(&output.stdout)
        .ok()
        .filter(|output: &HelperOutput| !output.username.is_empty() && !output.secret.is_empty())
        .with_context(|| format!("{program} printed no JSON with `Username` and `Secret`"))?;
    Ok(Some(match username.as_str() {
        "<token>" => Credentials::IdentityToken(Secret::new(secret)),
        _ => Credentials::Password { user: username, password: Secret::new(secret) },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_user(store: &CredentialStore, repository: &str) -> Option<String> {
        match store.find_credentials(&repository.parse().unwrap()).unwrap()? {
            Credentials::Password { user, .. } => Some(user),
            Credentials::IdentityToken(_) => None,
        }
    }

    #[test]
    fn first_file_with_a_covering_entry_takes_precedence() {
        let mut store = CredentialStore::default();
        store.prepend_credentials("a.test", &Secret::new("fallback:planted")).unwrap();
        // "dGVhbTp4" is `team:x`.
        let file =
            r#"{"auths": {"a.test/team": {"auth": "dGVhbTp4"}, "b.test": {"auth": "dGVhbTp4"}}}"#;
        store.prepend_credentials("a.test", &Secret::new(file)).unwrap();
        assert_eq!(find_user(&store, "a.test/team/app").as_deref(), Some("team"));
        assert_eq!(find_user(&store, "a.test/other").as_deref(), Some("fallback"));
        assert_eq!(find_user(&store, "b.test/app"), None);
    }
}

//! Redfish requests: sessions, retries, ETags and tasks.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, ETAG, HeaderMap, HeaderValue, IF_MATCH, LOCATION};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use url::Url;

use super::error::{ErrorResponse, RedfishError, has_status, is_transient_error};
use super::poll::wait_until;
use super::resource::{Resource, get_link_path, iter_array};
use super::tls::{self, BmcTrust};
use crate::base::format::sanitize_text;
use crate::base::secret::Secret;
use crate::net::http::HttpClient;

const SERVICE_ROOT_PATH: &str = "/redfish/v1/";
const TOKEN_HEADER: &str = "x-auth-token";
const MAX_RESPONSE_BYTES: usize = 4 << 20;
const MAX_REDIRECTS: usize = 3;
const MAX_COLLECTION_MEMBERS: usize = 4096;
const MAX_COLLECTION_PAGES: usize = 100;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Some BMCs download the whole ISO before they respond to `InsertMedia`.
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);
const TASK_TIMEOUT: Duration = Duration::from_secs(600);
const LOGOUT_TIMEOUT: Duration = Duration::from_secs(10);

const MIN_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(10);
/// About five minutes, which a server's power-on self-test may take.
const BUSY_RETRIES: u32 = 35;
/// About 15 seconds. iDRAC responds to `InsertMedia` with HTTP 500 while it is still ejecting.
const SERVER_ERROR_RETRIES: u32 = 5;
const TRANSPORT_RETRIES: u32 = 2;

#[derive(Clone)]
pub(crate) struct Credentials {
    pub username: String,
    pub password: Secret,
}

#[derive(Clone)]
enum Authentication {
    /// The next request logs in.
    LoggedOut,
    Anonymous,
    Basic(Credentials),
    Session {
        token: HeaderValue,
        path: Option<String>,
    },
}

struct Request<'a> {
    method: Method,
    path: &'a str,
    body: Option<&'a Value>,
    etag: Option<&'a str>,
}

impl<'a> Request<'a> {
    fn new(method: Method, path: &'a str, body: Option<&'a Value>) -> Self {
        Self { method, path, body, etag: None }
    }
}

struct Response {
    status: StatusCode,
    headers: HeaderMap,
    /// Null unless the body is JSON.
    body: Value,
}

impl Response {
    fn get_header(&self, name: impl reqwest::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }
}

pub(super) struct RedfishClient {
    http: HttpClient,
    origin: Url,
    credentials: Option<Credentials>,
    sessions_path: Option<String>,
    pub systems_path: String,
    authentication: Mutex<Authentication>,
}

impl RedfishClient {
    /// Verifies the BMC's certificate and reads the service root. Sends no credentials.
    pub(super) async fn connect(
        url: &Url,
        trust: &BmcTrust,
        credentials: Option<Credentials>,
    ) -> Result<Self> {
        let root_url = url.join(SERVICE_ROOT_PATH)?;
        let connection = async {
            let mut client = Self {
                http: tls::create_http_client(&root_url, trust).await?,
                origin: root_url.clone(),
                credentials,
                sessions_path: None,
                systems_path: format!("{SERVICE_ROOT_PATH}Systems"),
                authentication: Mutex::new(Authentication::LoggedOut),
            };
            match client.read_service_root().await {
                Ok(()) => Ok(client),
                Err(error) => Err(tls::add_fingerprint(error, &root_url).await),
            }
        };
        run_with_timeout(CONNECT_TIMEOUT, "a connection", connection).await
    }

    async fn read_service_root(&mut self) -> Result<()> {
        let request = Request::new(Method::GET, SERVICE_ROOT_PATH, None);
        let root = match self.send_with_retries(&request, &Authentication::Anonymous).await {
            Ok(response) => response.body,
            // The standard makes the root public, but a proxy in front of it may not.
            Err(error) if is_unauthorized(&error) => return Ok(()),
            Err(error) => return Err(error),
        };
        let systems_path = get_link_path(&root["Systems"])
            .with_context(|| format!("{SERVICE_ROOT_PATH} is not the root of a Redfish service"))?;
        self.systems_path = systems_path.to_owned();
        self.sessions_path = get_link_path(&root["Links"]["Sessions"]).map(str::to_owned);
        Ok(())
    }

    pub(super) async fn get_resource(&self, path: &str) -> Result<Resource> {
        let response = self.send_authenticated(&Request::new(Method::GET, path, None)).await?;
        ensure!(response.body.is_object(), "GET {} returned no JSON object", sanitize_text(path));
        let etag =
            response.get_header(ETAG).or(response.body["@odata.etag"].as_str()).map(str::to_owned);
        Ok(Resource { path: path.to_owned(), body: response.body, etag })
    }

    /// The paths of a collection's members, from all of its pages.
    pub(super) async fn list_member_paths(&self, collection_path: &str) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        let mut page_path = collection_path.to_owned();
        for _ in 0..MAX_COLLECTION_PAGES {
            let page = self.get_resource(&page_path).await?;
            paths.extend(
                iter_array(&page.body["Members"]).filter_map(get_link_path).map(str::to_owned),
            );
            match page.get_text("Members@odata.nextLink") {
                _ if paths.len() > MAX_COLLECTION_MEMBERS => break,
                "" => return Ok(paths),
                next_path => page_path = next_path.to_owned(),
            }
        }
        bail!(
            "{} exceeds the limit of {MAX_COLLECTION_MEMBERS} members or {MAX_COLLECTION_PAGES} pages",
            sanitize_text(collection_path)
        )
    }

    /// The members of the collection that the property `key` of `parent` links to, if it does.
    pub(super) async fn list_linked_members(
        &self,
        parent: &Resource,
        key: &str,
    ) -> Result<Vec<Resource>> {
        let Some(collection_path) = parent.get_link(key) else { return Ok(Vec::new()) };
        let mut members = Vec::new();
        // One at a time, as BMCs handle few connections.
        for path in self.list_member_paths(collection_path).await? {
            members.push(self.get_resource(&path).await?);
        }
        Ok(members)
    }

    /// Runs an action, and waits for its task.
    pub(super) async fn post_action(&self, target: &str, parameters: &Value) -> Result<()> {
        let response =
            self.send_authenticated(&Request::new(Method::POST, target, Some(parameters))).await?;
        self.wait_for_task(&response).await
    }

    /// Some BMCs reject their own weak ETag, and some reject every ETag.
    pub(super) async fn patch_resource(&self, resource: &Resource, changes: &Value) -> Result<()> {
        let mut etag = resource.etag.as_deref();
        loop {
            let request =
                Request { etag, ..Request::new(Method::PATCH, &resource.path, Some(changes)) };
            match (self.send_authenticated(&request).await, etag) {
                (Err(error), Some(rejected)) if has_status(&error, &[412]) => {
                    etag = rejected.strip_prefix("W/")
                }
                (result, _) => return self.wait_for_task(&result?).await,
            }
        }
    }

    async fn wait_for_task(&self, response: &Response) -> Result<()> {
        let task_path = response.get_header(LOCATION).or(get_link_path(&response.body));
        let Some(task_path) = task_path.filter(|_| response.status == StatusCode::ACCEPTED) else {
            return Ok(());
        };
        let awaited = format!("task {}", sanitize_text(task_path));
        wait_until(TASK_TIMEOUT, &awaited, || async {
            match self.send_authenticated(&Request::new(Method::GET, task_path, None)).await {
                Ok(task) => is_task_complete(&task).with_context(|| format!("{awaited} failed")),
                // A task monitor may be deleted as soon as its task ends.
                Err(error) if has_status(&error, &[404, 410]) => Ok(true),
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Ends the session. One that stays open expires by itself, so errors are ignored.
    pub(super) async fn log_out(&self) {
        let authentication =
            std::mem::replace(&mut *self.authentication.lock().await, Authentication::LoggedOut);
        if let Authentication::Session { path: Some(path), .. } = &authentication {
            let request = Request::new(Method::DELETE, path, None);
            let _ = timeout(LOGOUT_TIMEOUT, self.send_once(&request, &authentication)).await;
        }
    }

    /// Logs in if necessary, and once more if the session has expired.
    async fn send_authenticated(&self, request: &Request<'_>) -> Result<Response> {
        let mut authentication = self.authentication.lock().await;
        if !matches!(*authentication, Authentication::LoggedOut) {
            let has_session = matches!(*authentication, Authentication::Session { .. });
            match self.send_with_retries(request, &authentication).await {
                Err(error) if has_session && is_unauthorized(&error) => {
                    *authentication = Authentication::LoggedOut
                }
                result => return result,
            }
        }
        *authentication = self.log_in().await?;
        self.send_with_retries(request, &authentication).await
    }

    async fn log_in(&self) -> Result<Authentication> {
        let Some(credentials) = &self.credentials else { return Ok(Authentication::Anonymous) };
        let basic = Authentication::Basic(credentials.clone());
        let Some(sessions_path) = &self.sessions_path else { return Ok(basic) };
        let body =
            json!({"UserName": credentials.username, "Password": credentials.password.expose()});
        let request = Request::new(Method::POST, sessions_path, Some(&body));
        let response = match self.send_once(&request, &Authentication::Anonymous).await {
            Ok(response) => response,
            // Sessions are unsupported or all in use. A wrong password is not sent twice, because
            // BMCs lock the account.
            Err(error) if ErrorResponse::find_in(&error).is_some() => return Ok(basic),
            Err(error) => return Err(error),
        };
        let Some(mut token) = response.headers.get(TOKEN_HEADER).cloned() else { return Ok(basic) };
        token.set_sensitive(true);
        let path =
            response.get_header(LOCATION).or(get_link_path(&response.body)).map(str::to_owned);
        Ok(Authentication::Session { token, path })
    }

    async fn send_with_retries(
        &self,
        request: &Request<'_>,
        authentication: &Authentication,
    ) -> Result<Response> {
        let mut delay = MIN_RETRY_DELAY;
        let mut retry_count = 0;
        loop {
            match self.send_once(request, authentication).await {
                Err(error) if retry_count < get_retry_limit(&error) => sleep(delay).await,
                result => return result,
            }
            retry_count += 1;
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
    }

    /// Any status other than 2xx is an error.
    async fn send_once(
        &self,
        request: &Request<'_>,
        authentication: &Authentication,
    ) -> Result<Response> {
        let path = sanitize_text(request.path);
        let limit = if request.method == Method::GET { READ_TIMEOUT } else { WRITE_TIMEOUT };
        let awaited = format!("the response to {} {path}", request.method);
        let response =
            run_with_timeout(limit, &awaited, self.follow_redirects(request, authentication))
                .await?;
        match response.status {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => Err(RedfishError::Unauthorized.into()),
            status => {
                let method = request.method.clone();
                Err(RedfishError::Rejected(ErrorResponse {
                    method,
                    path,
                    status,
                    body: response.body,
                })
                .into())
            }
        }
    }

    async fn follow_redirects(
        &self,
        request: &Request<'_>,
        authentication: &Authentication,
    ) -> Result<Response> {
        let mut response = self.execute_request(request, authentication).await?;
        for _ in 0..MAX_REDIRECTS {
            let Some(path) =
                response.get_header(LOCATION).filter(|_| response.status.is_redirection())
            else {
                break;
            };
            let redirected = Request { path, method: request.method.clone(), ..*request };
            response = self.execute_request(&redirected, authentication).await?;
        }
        Ok(response)
    }

    async fn execute_request(
        &self,
        request: &Request<'_>,
        authentication: &Authentication,
    ) -> Result<Response> {
        let mut builder =
            (self.http.build_request(request.method.clone(), self.resolve_link(request.path)?))
                .header(ACCEPT, "application/json")
                // A compressing web server changes the ETag.
                .header(ACCEPT_ENCODING, "identity")
                .header("OData-Version", "4.0");
        builder = match authentication {
            Authentication::LoggedOut | Authentication::Anonymous => builder,
            Authentication::Basic(Credentials { username, password }) => {
                builder.basic_auth(username, Some(password.expose()))
            }
            Authentication::Session { token, .. } => builder.header(TOKEN_HEADER, token),
        };
        if let Some(etag) = request.etag {
            builder = builder.header(IF_MATCH, etag);
        }
        if let Some(body) = request.body {
            builder = builder.json(body);
        }
        let response = self.http.send_request_once(builder).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = self.http.read_body(response, MAX_RESPONSE_BYTES).await?;
        Ok(Response { status, headers, body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    /// Only a link's path and query are used, so that credentials go to no other server. A BMC
    /// behind NAT also links to a host name that is unreachable.
    fn resolve_link(&self, link: &str) -> Result<Url> {
        let target = self
            .origin
            .join(link)
            .with_context(|| format!("parsing the link {}", sanitize_text(link)))?;
        let mut url = self.origin.clone();
        url.set_path(target.path());
        url.set_query(target.query());
        Ok(url)
    }
}

async fn run_with_timeout<T>(
    limit: Duration,
    awaited: &str,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = timeout(limit, future).await;
    result.map_err(|_| RedfishError::Timeout { awaited: awaited.to_owned(), timeout: limit })?
}

fn is_unauthorized(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RedfishError::Unauthorized))
}

fn get_retry_limit(error: &anyhow::Error) -> u32 {
    match error.downcast_ref() {
        Some(RedfishError::Rejected(response)) if response.is_busy() => BUSY_RETRIES,
        Some(RedfishError::Rejected(response)) if response.is_server_error() => {
            SERVER_ERROR_RETRIES
        }
        None if is_transient_error(error) => TRANSPORT_RETRIES,
        _ => 0,
    }
}

/// `response` is from a task or its monitor. A failed task is an error with its last message.
fn is_task_complete(response: &Response) -> Result<bool> {
    let task = &response.body;
    match task["TaskState"].as_str() {
        None => Ok(response.status != StatusCode::ACCEPTED),
        Some("Completed") if task["TaskStatus"] != "Critical" => Ok(true),
        Some(state @ ("Completed" | "Exception" | "Killed" | "Cancelled")) => {
            let message = iter_array(&task["Messages"])
                .filter_map(|message| message["Message"].as_str())
                .last();
            bail!("{}", sanitize_text(message.unwrap_or(state)))
        }
        Some(_) => Ok(false),
    }
}

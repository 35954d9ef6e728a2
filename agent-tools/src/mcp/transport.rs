//! How to reach a server: a child process or an HTTP endpoint.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agent_core::http::header::HeaderMap;
use agent_core::http::{Client, Url};
use agent_core::{BoxError, Faults, Redactor, Template, Variables, error_chain};
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{
    IntoTransport, StreamableHttpClientTransport, TokioChildProcess, which_command,
};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

use super::McpSettings;
use crate::CallError;
use crate::request::{Headers, Parameters, UrlTemplate, Values, require_encryption};

const STDERR_KEPT_BYTES: usize = 16 * 1024;
const STDERR_SHOWN_LINES: usize = 10;
/// How long the last words of a program that failed may take to arrive.
const STDERR_GRACE: Duration = Duration::from_millis(500);

pub(super) type Service = RunningService<RoleClient, ClientConfig>;

/// A way to a server, with its placeholders still open.
pub(super) enum Transport {
    Stdio {
        program: PathBuf,
        cwd: PathBuf,
        args: Vec<Template>,
        env: Vec<(String, Template)>,
    },
    Http {
        url: UrlTemplate,
        headers: Headers,
        client: Client,
    },
}

/// A way to a server, with its secrets in place.
pub(super) enum Endpoint {
    Stdio {
        program: PathBuf,
        cwd: PathBuf,
        args: Vec<String>,
        env: Vec<(String, OsString)>,
    },
    Http {
        url: Url,
        headers: HeaderMap,
        client: Client,
    },
}

impl Transport {
    pub(super) fn new(
        settings: &McpSettings,
        base: &Path,
        client: Client,
        faults: &mut Faults,
    ) -> Option<Self> {
        let for_program = [
            ("args", !settings.args.is_empty()),
            ("env", !settings.env.is_empty()),
            ("inherit_env", !settings.inherit_env.is_empty()),
            ("cwd", settings.cwd.is_some()),
        ];
        match (&settings.command, &settings.url) {
            (Some(command), None) => {
                if !settings.headers.is_empty() {
                    faults.add(
                        "headers",
                        "belongs with `url`: give a program its secrets in `env`",
                    );
                }
                Some(Self::stdio(command, settings, base, faults))
            }
            (None, Some(url)) => {
                for (field, _) in for_program.iter().filter(|(_, is_set)| *is_set) {
                    faults.add(*field, "belongs with `command`: remove it");
                }
                let mut parameters = Parameters::default();
                let headers = Headers::new(&settings.headers, &mut parameters, faults);
                let url = faults.check("url", UrlTemplate::new(url, &mut parameters))?;
                Some(Self::Http {
                    url,
                    headers,
                    client,
                })
            }
            _ => {
                faults.add(
                    "",
                    "give either `command`, to start a server, or `url`, to reach one",
                );
                None
            }
        }
    }

    fn stdio(command: &str, settings: &McpSettings, base: &Path, faults: &mut Faults) -> Self {
        let program = PathBuf::from(command);
        let is_path = program.components().count() > 1;
        let first_part = command.split(['/', '\\']).next().unwrap_or_default();
        if command.is_empty() || (first_part.contains(' ') && !base.join(command).exists()) {
            faults.add(
                "command",
                "must be the program alone: put its arguments in `args`",
            );
        }
        let mut template = |field: String, source| {
            faults
                .check(field, Template::parse(source))
                .unwrap_or_default()
        };
        let args = settings.args.iter().enumerate();
        let args = args
            .map(|(index, arg)| template(format!("args.{index}"), arg.as_str()))
            .collect();
        let env = settings.env.iter();
        let env = env
            .map(|(name, value)| (name.clone(), template(format!("env.{name}"), value)))
            .collect();
        if (settings.env.keys().chain(&settings.inherit_env))
            .any(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            faults.add("env", "a variable's name cannot be empty or hold `=`");
        }
        let cwd = base.join(settings.cwd.as_deref().unwrap_or(".".as_ref()));
        // A relative program would be looked for again from inside `cwd`.
        let cwd = std::path::absolute(&cwd).unwrap_or(cwd);
        let program = if is_path { cwd.join(program) } else { program };
        Self::Stdio {
            program,
            cwd,
            args,
            env,
        }
    }

    /// The endpoint, and what masks its secrets.
    pub(super) fn resolve(
        &self,
        settings: &McpSettings,
        variables: &Variables,
    ) -> Result<(Endpoint, Redactor), CallError> {
        let parameters = Parameters::default();
        let mut values = Values::new(&parameters, Default::default(), variables);
        let endpoint = match self {
            Self::Stdio {
                program,
                cwd,
                args,
                env,
            } => {
                let args = args
                    .iter()
                    .map(|arg| values.text(arg, ","))
                    .collect::<Result<_, _>>()?;
                let inherited = settings.inherit_env.iter();
                let mut listed: Vec<_> = inherited
                    .filter_map(|name| Some((name.clone(), std::env::var_os(name)?)))
                    .collect();
                for (name, value) in env {
                    listed.push((name.clone(), values.text(value, ",")?.into()));
                }
                Endpoint::Stdio {
                    program: program.clone(),
                    cwd: cwd.clone(),
                    args,
                    env: listed,
                }
            }
            Self::Http {
                url,
                headers,
                client,
            } => {
                let (url, headers) = (url.render(&mut values)?, headers.render(&mut values)?);
                if !values.secrets.is_empty() {
                    require_encryption(&url, settings.allow_http)?;
                }
                Endpoint::Http {
                    url,
                    headers,
                    client: client.clone(),
                }
            }
        };
        Ok((endpoint, values.secrets.iter().collect()))
    }
}

impl Endpoint {
    /// The error is not masked yet.
    pub(super) async fn open(&self) -> Result<Service, BoxError> {
        match self {
            Self::Stdio {
                program,
                cwd,
                args,
                env,
            } => {
                let cannot_start = |error| format!("cannot start {}: {error}", program.display());
                // The program is looked up on our PATH, which the child need not have.
                let mut command = which_command(program).map_err(cannot_start)?;
                command
                    .args(args)
                    .current_dir(cwd)
                    .env_clear()
                    .envs(env.iter().cloned())
                    .kill_on_drop(true);
                let child = TokioChildProcess::builder(command).stderr(Stdio::piped());
                let (child, stderr) = child.spawn().map_err(cannot_start)?;
                let stderr = stderr.map(keep_end);
                match handshake(child).await {
                    Ok(service) => Ok(service),
                    Err(error) => Err(format!(
                        "{}. It gets only the environment in `env` and `inherit_env`, and may need PATH or HOME.{}",
                        error_chain(&*error),
                        last_lines(stderr).await
                    ).into()),
                }
            }
            Self::Http {
                url,
                headers,
                client,
            } => {
                let headers = headers
                    .iter()
                    .map(|(name, value)| (name.clone(), value.clone()));
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.collect());
                handshake(StreamableHttpClientTransport::with_client(
                    client.reqwest_for(url)?,
                    config,
                ))
                .await
            }
        }
    }
}

async fn handshake<E, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Service, BoxError>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let mut client = ClientConfig::default();
    client.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    Ok(client.serve_with_lifecycle(transport, lifecycle).await?)
}

/// Drains a program's error output, which would otherwise block it or reach our terminal.
fn keep_end(mut stderr: ChildStderr) -> watch::Receiver<Vec<u8>> {
    let (sender, receiver) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            sender.send_modify(|kept| {
                kept.extend(&chunk[..length]);
                if kept.len() > STDERR_KEPT_BYTES {
                    // Whole lines go, so that no half of a secret stays.
                    let excess = kept.len() - STDERR_KEPT_BYTES;
                    let line_end = kept[excess..].iter().position(|byte| *byte == b'\n');
                    kept.drain(..line_end.map_or(kept.len(), |end| excess + end));
                }
            });
        }
    });
    receiver
}

async fn last_lines(stderr: Option<watch::Receiver<Vec<u8>>>) -> String {
    let Some(mut stderr) = stderr else {
        return String::new();
    };
    let _ = tokio::time::timeout(STDERR_GRACE, stderr.wait_for(|_| false)).await;
    let text = String::from_utf8_lossy(&stderr.borrow()).into_owned();
    let lines: Vec<&str> = text.trim().lines().collect();
    let shown = &lines[lines.len().saturating_sub(STDERR_SHOWN_LINES)..];
    shown
        .iter()
        .map(|line| format!("\n  {}", line.replace(char::is_control, " ")))
        .collect()
}

//! A server that runs as a child process.

use std::ffi::OsString;
use std::fmt;
use std::io;
#[cfg(unix)]
use std::os::fd::OwnedFd as Handle;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as Handle;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use agent_core::secret::Redactor;
use agent_core::template::Template;
use agent_core::terminal::OneLine;
use agent_core::{BoxError, Faults, error_chain};
use rmcp::transport::child_process::process_wrap::tokio::{CommandWrap, CommandWrapper};
use rmcp::transport::{TokioChildProcess, which_command};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;

use super::McpSettings;
use super::connection::{Connection, Handshake};
use super::discovery::NotifyAfterDiscovery;
use super::message_limit::{MAX_BYTES, replacement};
use crate::CallError;
use crate::request::Values;

const STDERR_KEPT_BYTES: usize = 16 * 1024;
const STDERR_SHOWN_LINES: usize = 10;
/// How long to wait for the last error output of a program that failed.
const STDERR_GRACE: Duration = Duration::from_millis(500);

/// How to start the server. `T` is a template until the placeholders are filled, and then an `OsString`.
pub(super) struct Program<T> {
    path: PathBuf,
    cwd: PathBuf,
    args: Vec<T>,
    env: Vec<(String, T)>,
}

impl Program<Template> {
    pub(super) fn new(
        command: &str,
        settings: &McpSettings,
        base: &Path,
        faults: &mut Faults,
    ) -> Self {
        let first_part = command.split(['/', '\\']).next().unwrap_or_default();
        if command.is_empty() || (first_part.contains(' ') && !base.join(command).exists()) {
            faults.add("command", "must be the program alone: put its arguments in `args`");
        }
        let mut names = settings.env.keys().chain(&settings.inherit_env);
        if names.any(|name| name.is_empty() || name.contains(['=', '\0'])) {
            faults.add("env", "a variable's name cannot be empty or hold `=`");
        }

        let cwd = base.join(settings.cwd.as_deref().unwrap_or(".".as_ref()));
        // A relative path to the program would be followed again from inside `cwd`.
        let cwd = std::path::absolute(&cwd).unwrap_or(cwd);
        let is_bare_name = first_part == command;
        let path = if is_bare_name { command.into() } else { cwd.join(command) };

        let mut parse = |field, source| faults.check(field, Template::parse(source));
        let args = (settings.args.iter().enumerate())
            .filter_map(|(index, arg)| parse(format!("args.{index}"), arg))
            .collect();
        let env = (settings.env.iter())
            .filter_map(|(name, value)| Some((name.clone(), parse(format!("env.{name}"), value)?)))
            .collect();
        Self { path, cwd, args, env }
    }

    pub(super) fn resolve(
        &self,
        inherited: &[String],
        values: &mut Values<'_>,
    ) -> Result<Program<OsString>, CallError> {
        let mut env: Vec<_> = (inherited.iter())
            .filter_map(|name| Some((name.clone(), std::env::var_os(name)?)))
            .collect();
        let texts = env.iter().map(|(name, value)| (name, value.to_string_lossy()));
        values.secrets.extend(
            texts
                .filter(|(name, value)| may_be_secret(name, value))
                .map(|(_, value)| (&*value).into()),
        );
        let mut fill = |template| values.text(template, ",").map(OsString::from);
        for (name, value) in &self.env {
            env.push((name.clone(), fill(value)?));
        }
        Ok(Program {
            path: self.path.clone(),
            cwd: self.cwd.clone(),
            args: self.args.iter().map(fill).collect::<Result<_, _>>()?,
            env,
        })
    }
}

impl Program<OsString> {
    pub(super) async fn start(
        &self,
        handshake: Handshake,
        redactor: &Redactor,
    ) -> Result<Connection, BoxError> {
        let cannot_start = |error| format!("cannot start {}: {error}", self.path.display());
        // The program is looked up on our PATH, which the child need not have.
        let mut command = which_command(&self.path).map_err(cannot_start)?;
        command.args(&self.args).current_dir(&self.cwd).kill_on_drop(true);
        command.env_clear().envs(self.env.iter().cloned());
        let mut command = CommandWrap::from(command);
        command.wrap(LimitMessages);
        let child = TokioChildProcess::builder(command).stderr(Stdio::piped());
        let (child, stderr) = child.spawn().map_err(cannot_start)?;
        let stderr = stderr.map(keep_end);
        let cause = match Connection::open(NotifyAfterDiscovery(child), handshake).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error_chain(&*error),
        };
        let has = |wanted: &str| self.env.iter().any(|(name, _)| name == wanted);
        let hint = match has("PATH") && has("HOME") {
            true => "",
            false => " It gets only what `env` and `inherit_env` list, and may need PATH or HOME.",
        };
        Err(format!("{cause}.{hint}{}", last_lines(stderr, redactor).await).into())
    }
}

impl fmt::Display for Program<OsString> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.args.iter().try_for_each(|arg| write!(f, " {}", arg.display()))
    }
}

/// Puts a pipe of ours between the program's output and rmcp, which would parse each line unchecked.
#[derive(Debug)]
struct LimitMessages;

impl CommandWrapper for LimitMessages {
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let reader = ChildStdout::from_std(Handle::from(reader).into())?;
        let writer = ChildStdin::from_std(Handle::from(writer).into())?;
        if let Some(output) = child.stdout.replace(reader) {
            tokio::spawn(forward_lines(output, writer));
        }
        Ok(())
    }
}

async fn forward_lines(from: ChildStdout, mut to: ChildStdin) -> io::Result<()> {
    let mut from = BufReader::new(from);
    loop {
        let mut line = Vec::new();
        // With room for a line end, so that a longer line is one that rmcp refuses unparsed.
        let room = MAX_BYTES + "\r\n".len();
        if (&mut from).take(room as u64).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_whole = line.len() < room || line.ends_with(b"\n");
        if is_whole && let Some(replacement) = replacement(&line) {
            line = (replacement + "\n").into_bytes();
        }
        to.write_all(&line).await?;
    }
}

/// Whether to mask an inherited value. It is masked unless it plainly describes the machine, because masking
/// `HOME`, or the `1` of `DEBUG=1`, would garble results.
fn may_be_secret(name: &str, value: &str) -> bool {
    const SECRET_WORDS: [&str; 6] = ["AUTH", "CREDENTIAL", "KEY", "PASS", "SECRET", "TOKEN"];
    #[rustfmt::skip]
    const PLAIN_WORDS: [&str; 26] = [
        "APPDATA", "COMSPEC", "DIR", "ENV", "HOME", "HOSTNAME", "LANG", "LC", "LEVEL", "LOCALAPPDATA", "LOGNAME", "PATH",
        "PATHEXT", "PWD", "PYTHONPATH", "REGION", "SHELL", "SYSTEMROOT", "TEMP", "TERM", "TMP", "TMPDIR", "TZ", "USER",
        "USERNAME", "USERPROFILE",
    ];
    let name = name.to_uppercase();
    let ends = [name.split('_').next().filter(|first| *first == "LC"), name.rsplit('_').next()];
    let is_plain = ends.into_iter().flatten().any(|word| PLAIN_WORDS.contains(&word));
    if SECRET_WORDS.iter().any(|word| name.contains(word)) {
        value.len() >= 4
    } else {
        !is_plain && value.len() >= 8
    }
}

/// Reads a program's error output and keeps its end. Unread, it would block the program.
fn keep_end(mut stderr: ChildStderr) -> watch::Receiver<Vec<u8>> {
    let (sender, receiver) = watch::channel(Vec::new());
    tokio::spawn(async move {
        let mut chunk = [0; 4096];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            sender.send_modify(|kept| {
                kept.extend(&chunk[..length]);
                if kept.len() > STDERR_KEPT_BYTES {
                    // Drop whole lines, so that half a secret cannot remain.
                    let excess = kept.len() - STDERR_KEPT_BYTES;
                    let line_end = kept[excess..].iter().position(|byte| *byte == b'\n');
                    kept.drain(..line_end.map_or(kept.len(), |end| excess + end));
                }
            });
        }
    });
    receiver
}

async fn last_lines(stderr: Option<watch::Receiver<Vec<u8>>>, redactor: &Redactor) -> String {
    let Some(mut stderr) = stderr else {
        return String::new();
    };
    let _ = tokio::time::timeout(STDERR_GRACE, stderr.wait_for(|_| false)).await;
    let text = redactor.redact(&String::from_utf8_lossy(&stderr.borrow())).into_owned();
    let lines: Vec<&str> = text.trim().lines().collect();
    let shown = &lines[lines.len().saturating_sub(STDERR_SHOWN_LINES)..];
    shown.iter().map(|line| format!("\n  {}", OneLine(line))).collect()
}

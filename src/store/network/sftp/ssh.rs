//! The `ssh` process that carries one session. None of its pipes can block the caller.

use std::{
    fs::Permissions,
    io::{ErrorKind, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt, net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{Child, Command},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process_group},
};
use tempfile::{NamedTempFile, TempPath};

use crate::{
    domain::{At, Error, Result, Stop, text::shorten},
    store::interface::SILENCE,
};

/// The first value of an option counts, so `BATCH_TUI_SSH` can overrule these, and `~/.ssh/config` can't.
const OPTIONS: [&str; 9] = [
    "StrictHostKeyChecking=yes",
    "NumberOfPasswordPrompts=1",
    "ConnectTimeout=15",
    // It ends an ssh that a killed run has left on a dead line.
    "ServerAliveInterval=20",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RequestTTY=no",
];

/// Gives `ssh` the password, which is on no command line and in no file. It answers no other question.
const ASKPASS: &str =
    "#!/bin/sh\ncase $1 in *assphrase*|*yes/no*) exit 1;; esac\nprintf '%s\\n' \"$BATCH_TUI_SSH_PASSWORD\"\n";

const EXIT_WITHIN: Duration = Duration::from_millis(500);
const TAIL_BYTES: usize = 4 << 10;

/// All that decides where a session leads, and as whom.
#[derive(Clone, PartialEq)]
pub(super) struct Account {
    /// A shell command to run in place of `ssh`.
    pub command: Option<String>,
    pub host: String,
    pub port: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub folder: PathBuf,
    pub env: Arc<[(String, String)]>,
}

pub(super) struct Ssh {
    child: Child,
    line: UnixStream,
    complaints: UnixStream,
    tail: Vec<u8>,
    unsent: Vec<u8>,
    sent: usize,
    has_answered: bool,
    askpass: Option<TempPath>,
}

impl Account {
    fn command(&self) -> Command {
        let mut command = Command::new(if self.command.is_some() { "/bin/sh" } else { "ssh" });
        if let Some(own) = &self.command {
            command.args(["-c", &format!("{own} \"$@\""), "ssh"]);
        }
        let batch_mode = if self.password.is_some() { "BatchMode=no" } else { "BatchMode=yes" };
        command.args(OPTIONS.iter().chain([&batch_mode]).flat_map(|option| ["-o", option]));
        command.args(self.port.iter().flat_map(|port| ["-p", port]));
        command.args(self.user.iter().flat_map(|user| ["-l", user]));
        command.args(["-s", &self.host, "sftp"]).current_dir(&self.folder).envs(self.env.iter().cloned());
        // A jump host's ssh gets none of the options, so this keeps it from asking too.
        command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        // In a group of its own it outlasts a Ctrl-C, as the chunk that is being read does.
        command.process_group(0);
        command
    }
}

fn askpass() -> std::io::Result<TempPath> {
    let mut file = NamedTempFile::with_prefix("batch-tui-askpass-")?;
    file.write_all(ASKPASS.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(0o700))?;
    Ok(file.into_temp_path())
}

impl Ssh {
    pub fn start(account: &Account) -> Result<Self> {
        let ((line, its_line), (complaints, its_complaints)) = (UnixStream::pair()?, UnixStream::pair()?);
        let mut command = account.command();
        command.stdin(OwnedFd::from(its_line.try_clone()?)).stdout(OwnedFd::from(its_line));
        command.stderr(OwnedFd::from(its_complaints));
        let askpass = account.password.as_ref().map(|_| askpass()).transpose().at("can't hand ssh the password")?;
        if let (Some(askpass), Some(password)) = (&askpass, &account.password) {
            command.env("SSH_ASKPASS", askpass).env("BATCH_TUI_SSH_PASSWORD", password);
        }
        line.set_nonblocking(true).and(complaints.set_nonblocking(true))?;
        let child = command.spawn().map_err(|error| {
            Error::fatal(format_args!("can't start `ssh`: {error}"))
                .hint("install OpenSSH's client, or set BATCH_TUI_SSH")
        })?;
        Ok(Self {
            child,
            line,
            complaints,
            tail: Vec::new(),
            unsent: Vec::new(),
            sent: 0,
            has_answered: false,
            askpass,
        })
    }

    /// The bytes go out while [`Self::receive`] waits.
    pub fn send(&mut self, bytes: &[u8]) {
        if self.sent > self.unsent.len() / 2 {
            self.unsent.drain(..std::mem::take(&mut self.sent));
        }
        self.unsent.extend_from_slice(bytes);
    }

    /// Waits for at least one byte.
    pub fn receive(&mut self, buffer: &mut [u8], stop: &Stop) -> Result<usize> {
        let mut since = Instant::now();
        loop {
            stop.check_waiting_since(since)?;
            if self.sent < self.unsent.len() {
                match self.line.write(&self.unsent[self.sent..]) {
                    Ok(count) => (self.sent, since) = (self.sent + count, Instant::now()),
                    Err(error) if is_pause(&error) => {}
                    Err(_) => return Err(self.lost()),
                }
            }
            match self.line.read(buffer) {
                Ok(count @ 1..) => {
                    (self.has_answered, self.askpass) = (true, None);
                    return Ok(count);
                }
                Err(error) if is_pause(&error) => {}
                _ => return Err(self.lost()),
            }
            if since.elapsed() > SILENCE {
                return Err(Error::transient(format_args!("the server has been silent for {SILENCE:?}")));
            }
            self.note_complaints();
            let out = if self.sent < self.unsent.len() { PollFlags::OUT } else { PollFlags::empty() };
            let _ = poll(&mut [PollFd::new(&self.line, PollFlags::IN | out)], Some(&Timespec::try_from(Stop::POLL)?));
        }
    }

    /// For a session that awaits nothing, so that whatever comes is its end.
    pub fn is_open(&mut self) -> bool {
        self.line.read(&mut [0]).is_err_and(|error| is_pause(&error))
    }

    fn note_complaints(&mut self) {
        let _ = (&self.complaints).take(64 << 10).read_to_end(&mut self.tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// None if it doesn't exit in time, or a signal ended it.
    fn exit_code(&mut self) -> Option<i32> {
        let start = Instant::now();
        while start.elapsed() < EXIT_WITHIN && matches!(self.child.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.child.try_wait().ok().flatten()?.code()
    }

    /// ssh exits with 255 whatever went wrong, so only its words tell what another try can't mend.
    fn lost(&mut self) -> Error {
        let code = self.exit_code();
        self.note_complaints();
        let all = String::from_utf8_lossy(&self.tail);
        let lines: Vec<&str> = all.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last_lines = lines[lines.len().saturating_sub(3)..].join(" ");
        let words = if lines.is_empty() {
            String::new()
        } else {
            format!(": {}", shorten(last_lines.trim_end_matches('.'), 500))
        };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| last_lines.contains(phrase));
        match code {
            _ if self.has_answered => Error::transient(format_args!("the connection was lost{words}")),
            _ if says(&["Host key verification failed"]) => {
                Error::fatal(format_args!("the server's host key is unknown, or has changed{words}"))
                    .hint("check its fingerprint with its owner, and add it to ~/.ssh/known_hosts")
            }
            _ if says(&["Permission denied", "Too many authentication failures"]) => {
                Error::fatal(format_args!("the server refuses the login{words}"))
                    .hint("it needs a key that asks for no passphrase, an agent, or a password in the URL")
            }
            Some(255) | None if !says(&["subsystem request failed", "Unable to negotiate", "configuration option"]) => {
                Error::transient(format_args!("can't connect{words}"))
            }
            _ => Error::fatal(format_args!("ssh starts no SFTP session{words}")),
        }
    }
}

fn is_pause(error: &std::io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

impl Drop for Ssh {
    fn drop(&mut self) {
        // Until it has been waited for, its id can't be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            let group = Pid::from_child(&self.child);
            let _ = kill_process_group(group, Signal::TERM);
            self.exit_code();
            if matches!(self.child.try_wait(), Ok(None)) {
                let _ = kill_process_group(group, Signal::KILL);
                let _ = self.child.wait();
            }
        }
    }
}

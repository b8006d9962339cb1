//! One command at work. Its pipes are served from the caller's thread, and none of them can block it.

use std::{
    fs::File,
    io::{ErrorKind, Read, Write},
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::{Pid, Signal, kill_process_group, test_kill_process_group},
};

use super::Shell;
use crate::domain::{Error, Result, Stop, text::shorten};

const GRACE: Duration = Duration::from_secs(5);
const TAIL_BYTES: usize = 8 << 10;
const MAX_LINE_BYTES: usize = 256 << 20;

/// Dropping it ends the command's whole process group.
pub(crate) struct Running {
    shell: Shell,
    child: Child,
    group: Pid,
    status: Option<ExitStatus>,
    /// Whether the group is no longer ours to end.
    released: bool,
    input: Option<File>,
    unsent: Vec<u8>,
    closing: bool,
    answers: Option<File>,
    received: Vec<u8>,
    /// The bounds of what `received` holds of the next line: its start, and how far it was searched.
    unread: (usize, usize),
    logged: Option<File>,
    tail: Vec<u8>,
}

/// How a command ended.
pub(crate) struct Exit {
    status: ExitStatus,
    last_words: String,
}

impl Exit {
    pub fn code(&self) -> Option<i32> {
        self.status.code()
    }

    pub fn check(&self) -> Result<()> {
        if self.status.success() { Ok(()) } else { Err(Error::fatal(format_args!("the command {self}"))) }
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.status.code() {
            Some(code) => write!(f, "exited with code {code}")?,
            None => write!(f, "was killed by signal {}", self.status.signal().unwrap_or_default())?,
        }
        if self.last_words.is_empty() { Ok(()) } else { write!(f, ": {}", self.last_words) }
    }
}

fn unblocked(pipe: impl Into<OwnedFd>) -> Result<File> {
    let pipe = pipe.into();
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Ok(pipe.into())
}

impl Running {
    /// Starts a command with empty input, whose output all goes to the log.
    pub fn start(shell: &Shell, arguments: &[String]) -> Result<Self> {
        Self::spawn(shell, arguments, false, &[])
    }

    /// Starts a command that is sent lines and answers with lines; only its errors go to the log.
    pub fn converse(shell: &Shell, arguments: &[String], unset: &[&str]) -> Result<Self> {
        Self::spawn(shell, arguments, true, unset)
    }

    fn spawn(shell: &Shell, arguments: &[String], converses: bool, unset: &[&str]) -> Result<Self> {
        let (program, arguments) = arguments.split_first().ok_or_else(|| Error::fatal("there is no program to run"))?;
        shell.confinement.forbid("run a command")?;
        let (logged, log_end) = std::io::pipe()?;
        let mut command = Command::new(if program.contains('/') { shell.folder.join(program) } else { program.into() });
        command.args(arguments).current_dir(&shell.folder).envs(shell.env.iter().map(|(name, value)| (name, value)));
        for name in unset {
            command.env_remove(name);
        }
        match converses {
            true => command.stdin(Stdio::piped()).stdout(Stdio::piped()),
            false => command.stdin(Stdio::null()).stdout(log_end.try_clone()?),
        };
        let (mut child, group) = shell.supervisor.spawn(command.stderr(log_end)).map_err(|error| {
            let failure = Error::fatal(format_args!("can't start `{program}`: {error}"));
            match error.kind() {
                ErrorKind::NotFound if !shell.folder.is_dir() => failure.hint("the job's folder is gone"),
                ErrorKind::NotFound => failure.hint("install it, or give its path"),
                _ => failure,
            }
            .with_source(error)
        })?;
        Ok(Self {
            shell: shell.clone(),
            input: child.stdin.take().map(unblocked).transpose()?,
            answers: child.stdout.take().map(unblocked).transpose()?,
            logged: Some(unblocked(logged)?),
            child,
            group,
            status: None,
            released: false,
            unsent: Vec::new(),
            closing: false,
            received: Vec::new(),
            unread: (0, 0),
            tail: Vec::new(),
        })
    }

    /// Queues bytes for the command's input. A command that doesn't read them is no error here.
    pub fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        self.write_input();
    }

    pub fn close_input(&mut self) {
        self.closing = true;
        self.write_input();
    }

    fn write_input(&mut self) {
        match self.input.as_mut().map(|input| input.write(&self.unsent)) {
            Some(Ok(written)) => drop(self.unsent.drain(..written)),
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.unsent.clear(),
        }
        if self.closing && self.unsent.is_empty() {
            self.input = None;
        }
    }

    /// The next line of output, or None when there will be no more.
    pub fn next_line(&mut self, stop: &Stop) -> Result<Option<Vec<u8>>> {
        let start = Instant::now();
        loop {
            match self.poll_line()? {
                Some(line) => return Ok(Some(line)),
                None if self.has_hung_up() => return Ok(None),
                None => stop.check_waiting_since(start)?,
            }
        }
    }

    /// A line, if one arrives within a moment.
    pub fn poll_line(&mut self) -> Result<Option<Vec<u8>>> {
        if let Some(line) = self.take_line() {
            return Ok(Some(line));
        }
        if self.received.len() > MAX_LINE_BYTES {
            return Err(Error::fatal("the program wrote over 256 MiB without a line break"));
        }
        self.receive().map(|()| self.take_line())
    }

    /// Appends the output that arrives within a moment, for a caller that asks for no lines. False after the last.
    pub fn poll_output(&mut self, output: &mut Vec<u8>) -> Result<bool> {
        self.receive()?;
        output.append(&mut self.received);
        Ok(self.answers.is_some())
    }

    fn receive(&mut self) -> Result<()> {
        if self.answers.is_some() && !self.pump(Stop::POLL) && self.has_exited()? && !self.pump(Duration::ZERO) {
            // A child of the command may hold the pipe open for ever.
            self.answers = None;
        }
        Ok(())
    }

    pub fn has_hung_up(&self) -> bool {
        self.answers.is_none() && self.received.is_empty()
    }

    /// Whether `poll_line`, which has just given None, has the start of a line.
    pub fn has_half_a_line(&self) -> bool {
        !self.received.is_empty()
    }

    fn take_line(&mut self) -> Option<Vec<u8>> {
        let (start, searched) = self.unread;
        let found = memchr::memchr(b'\n', &self.received[searched..]).map(|at| searched + at);
        let Some(end) =
            found.or((self.answers.is_none() && start < self.received.len()).then_some(self.received.len()))
        else {
            self.received.drain(..start);
            self.unread = (0, self.received.len());
            return None;
        };
        let next = self.received.len().min(end + 1);
        self.unread = (next, next);
        Some(self.received[start..end].to_vec())
    }

    /// Moves what can be moved through the pipes, waiting up to `patience`. Tells whether any was ready.
    fn pump(&mut self, patience: Duration) -> bool {
        let sending = self.input.as_ref().filter(|_| !self.unsent.is_empty());
        let reading = self.answers.iter().chain(&self.logged).map(|pipe| PollFd::new(pipe, PollFlags::IN));
        let mut pipes: Vec<PollFd> = reading.chain(sending.map(|pipe| PollFd::new(pipe, PollFlags::OUT))).collect();
        if !matches!(poll(&mut pipes, Timespec::try_from(patience).ok().as_ref()), Ok(1..)) {
            return false;
        }
        if !self.unsent.is_empty() {
            self.write_input();
        }
        let mut buffer = [0; 16 << 10];
        self.received.extend_from_slice(read_some(&mut self.answers, &mut buffer));
        let logged = read_some(&mut self.logged, &mut buffer);
        if !logged.is_empty() {
            self.log(logged);
        }
        true
    }

    fn log(&mut self, bytes: &[u8]) {
        self.shell.log.write(bytes);
        self.tail.extend_from_slice(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    /// Treats a line of output that is no answer as if it had been written to standard error.
    pub fn note(&mut self, line: &[u8]) {
        self.log(&[line, b"\n"].concat());
    }

    fn has_exited(&mut self) -> Result<bool> {
        self.status = self.child.try_wait()?;
        Ok(self.status.is_some())
    }

    /// Waits for the command itself. What it left running in the background is left alone.
    pub fn wait(&mut self, stop: &Stop) -> Result<Exit> {
        self.close_input();
        let (start, mut pause) = (Instant::now(), Duration::from_micros(50));
        while !self.has_exited()? {
            stop.check_waiting_since(start)?;
            // Once the pipes are closed, nothing announces the exit, which is usually moments away.
            let closed = self.logged.is_none() && self.answers.is_none();
            self.pump(if closed { pause } else { Stop::POLL });
            pause = if closed { Stop::POLL.min(pause * 2) } else { pause };
            self.received.clear();
            self.unread = (0, 0);
        }
        self.released = true;
        Ok(self.exit())
    }

    /// Ends the command and its children: SIGTERM, and SIGKILL for those that outlast the grace.
    pub fn end(&mut self) -> Exit {
        if !std::mem::replace(&mut self.released, true) {
            let start = Instant::now();
            let _ = kill_process_group(self.group, Signal::TERM);
            let _ = kill_process_group(self.group, Signal::CONT);
            // The command may have left the group, as `timeout` and `setsid` do.
            let own = Pid::from_child(&self.child);
            let has_left = self.status.is_none() && rustix::process::getpgid(Some(own)) == Ok(own);
            let _ = has_left.then(|| kill_process_group(own, Signal::TERM));
            while start.elapsed() < GRACE && (!self.has_exited().unwrap_or(true) || self.has_live_members()) {
                self.pump(Duration::from_millis(5));
                self.received.clear();
            }
            let _ = kill_process_group(self.group, Signal::KILL);
            let _ = (has_left && self.status.is_none()).then(|| kill_process_group(own, Signal::KILL));
            self.status = self.child.kill().and_then(|()| self.child.wait()).ok();
        }
        self.exit()
    }

    /// Where nothing reaps orphans, the dead stay in their group, so its members' states are looked up.
    fn has_live_members(&self) -> bool {
        let group = self.group.as_raw_nonzero().to_string();
        let is_live_member = |process: std::fs::DirEntry| {
            let stat = std::fs::read_to_string(process.path().join("stat")).unwrap_or_default();
            let fields: Vec<&str> = stat.rsplit(')').next().unwrap_or_default().split_whitespace().take(3).collect();
            matches!(fields[..], [state, _, member_of] if state != "Z" && member_of == group)
        };
        test_kill_process_group(self.group).is_ok()
            && std::fs::read_dir("/proc").map_or(true, |processes| processes.flatten().any(is_live_member))
    }

    fn exit(&mut self) -> Exit {
        // Bounded, because a background process may never stop printing.
        for _ in 0..80 {
            if !self.pump(Duration::ZERO) {
                break;
            }
        }
        if self.tail.last().is_some_and(|last| *last != b'\n') {
            self.shell.log.write(b"\n");
            self.tail.push(b'\n');
        }
        let tail = String::from_utf8_lossy(&self.tail);
        // A full tail starts in mid-line, perhaps in the middle of a secret that could then not be masked.
        let whole_lines = tail.lines().skip(usize::from(self.tail.len() >= TAIL_BYTES));
        let lines: Vec<&str> = whole_lines.map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines[lines.len().saturating_sub(3)..].iter().map(|line| self.shell.log.mask(line));
        let last_words = last.map(|line| shorten(&line, 300).into_owned()).collect::<Vec<_>>().join("\n");
        Exit { status: self.status.unwrap_or_else(|| ExitStatus::from_raw(9)), last_words }
    }
}

/// Closes the pipe at its end.
fn read_some<'a>(pipe: &mut Option<File>, buffer: &'a mut [u8]) -> &'a [u8] {
    match pipe.as_mut().map(|pipe| pipe.read(buffer)) {
        Some(Ok(length @ 1..)) => return &buffer[..length],
        Some(Err(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
        _ => *pipe = None,
    }
    &[]
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
        self.shell.supervisor.release(self.group);
        self.shell.supervisor.release(Pid::from_child(&self.child));
    }
}

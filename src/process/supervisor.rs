//! Ends a run's commands when the run dies. A parent-death signal would miss their children.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::OnceLock,
};

use parking_lot::Mutex;
use rustix::process::Pid;
use tempfile::{NamedTempFile, TempPath};

/// Reads `+ GROUP` and `- GROUP` until its input closes, and then ends the groups that are left.
/// Last, it removes the folder of temporary files.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
trap '[ ! -d "$1" ] || rm -rf -- "$1"' EXIT
groups=' '
while read -r sign group; do
    if [ "$sign" = + ]; then groups="$groups$group "; else groups="${groups%% $group *} ${groups#* $group }"; fi
done
signal() { found=1; for group in $groups; do kill "-$1" "-$group" && found=0; done; return $found; }
signal TERM || exit 0
tenths=0
while [ $tenths -lt 50 ]; do sleep 0.1; signal 0 || exit 0; tenths=$((tenths + 1)); done
signal KILL
"#;

/// A small shell process, started with the run's first command.
#[derive(Default)]
pub(crate) struct Supervisor {
    lock: Option<File>,
    process: Mutex<Option<Child>>,
    folder: OnceLock<PathBuf>,
}

impl Supervisor {
    /// The supervisor inherits the locked file, so a restart can wait until the commands are gone.
    pub fn holding(lock: File) -> Self {
        Self { lock: Some(lock), process: Mutex::default(), folder: OnceLock::new() }
    }

    /// An empty file that doesn't outlast even a killed run.
    pub fn temporary_file(&self) -> io::Result<TempPath> {
        self.send("")?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
        NamedTempFile::new_in(self.folder()).map(NamedTempFile::into_temp_path)
    }

    fn folder(&self) -> &Path {
        self.folder.get_or_init(|| std::env::temp_dir().join(format!("batch-tui-{}", uuid::Uuid::new_v4().simple())))
    }

    /// Starts the command in a process group that was registered beforehand, so that no moment is unwatched.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<(Child, Pid)> {
        let mut founder = quiet(":").stdin(Stdio::null()).spawn()?;
        let group = Pid::from_child(&founder);
        let child = self.tell('+', group).and_then(|()| command.process_group(group.as_raw_nonzero().get()).spawn());
        founder.wait()?;
        let child = child.inspect_err(|_| self.release(group))?;
        // A program such as `timeout` founds a group of its own, under its process id.
        self.tell('+', Pid::from_child(&child))?;
        Ok((child, group))
    }

    pub(super) fn release(&self, group: Pid) {
        // A supervisor that is gone has nothing to forget.
        let _ = self.tell('-', group);
    }

    fn tell(&self, sign: char, group: Pid) -> io::Result<()> {
        self.send(&format!("{sign} {}\n", group.as_raw_nonzero()))
    }

    /// Starts the supervisor if need be.
    fn send(&self, text: &str) -> io::Result<()> {
        let mut process = self.process.lock();
        if process.is_none() {
            let lock = self.lock.as_ref().map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from);
            *process = Some(quiet(SCRIPT).arg("sh").arg(self.folder()).stdin(Stdio::piped()).stdout(lock).spawn()?);
        }
        let mut input = process.as_ref().and_then(|process| process.stdin.as_ref()).ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all(text.as_bytes())
    }
}

fn quiet(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.folder.get().map(fs::remove_dir);
        if let Some(mut process) = self.process.get_mut().take() {
            let _ = process.wait();
        }
    }
}

//! A private PostgreSQL server with default settings, reached only through a Unix socket in its temporary folder.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{Result, command, peers};

/// With no TCP listener, the port only names the socket.
const PORT: &str = "5432";

/// A running server, stopped and removed when dropped.
pub struct Server {
    programs: PathBuf,
    process: Child,
    folder: TempDir,
}

impl Server {
    /// Starts a server, unless PostgreSQL is missing.
    pub fn start() -> Result<Option<Self>> {
        let programs = programs();
        let version = command::version(programs.join("postgres"), "--version");
        if !peers::announce("PostgreSQL", version, "apt-get install postgresql") {
            return Ok(None);
        }

        // The server asks for no password, so nobody else may reach its socket.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("batch-tui-pg-").permissions(private).tempdir()?;
        // It refuses to run as root.
        let owner = if geteuid().is_root() { Some((postgres_id("-u")?, postgres_id("-g")?)) } else { None };
        if let Some((user, group)) = owner {
            chown(&folder, Some(user), Some(group))?;
        }
        let as_owner = |program: &str| {
            let mut command = Command::new(programs.join(program));
            command.current_dir(&folder).args(["-D", "data"]);
            if let Some((user, group)) = owner {
                command.uid(user).gid(group);
            }
            command
        };

        command::output(as_owner("initdb").args(["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]))?;
        let process = as_owner("postgres")
            .args(["-h", "", "-p", PORT, "-k"])
            .arg(folder.path())
            .stdin(Stdio::null())
            .stderr(File::create(folder.path().join("log"))?)
            .spawn()?;
        let mut server = Self { programs, process, folder };
        server.wait_until_ready()?;
        Ok(Some(server))
    }

    /// psql, connected to this server whatever the environment says.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new(self.programs.join("psql"));
        psql.env_remove("PGHOSTADDR").env_remove("PGSERVICE").env("PGCLIENTENCODING", "UTF8");
        psql.args(["-X", "-q", "-v", "ON_ERROR_STOP=1", "-U", "postgres", "-d", "postgres", "-p", PORT, "-h"]);
        psql.arg(self.folder.path());
        psql
    }

    /// The database's address for batch-tui.
    pub fn url(&self) -> String {
        let host = self.folder.path().to_string_lossy().replace('/', "%2F");
        format!("postgres://postgres@{host}:{PORT}/postgres")
    }

    /// The database's address for JDBC, whose driver needs junixsocket to reach a Unix socket.
    pub fn jdbc_url(&self) -> String {
        format!(
            "jdbc:postgresql://localhost/postgres?user=postgres&sslmode=disable\
             &socketFactory=org.newsclub.net.unix.AFUNIXSocketFactory$FactoryArg&socketFactoryArg={}/.s.PGSQL.{PORT}",
            self.folder.path().display()
        )
    }

    fn wait_until_ready(&mut self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = command::output(self.psql().args(["-c", "SELECT 1"])) {
            if self.process.try_wait()?.is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(self.folder.path().join("log"))?;
                return Err(format!("PostgreSQL didn't start: {error}\n{log}").into());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // SIGINT is the "fast" shutdown, which doesn't wait for clients.
        if matches!(self.process.try_wait(), Ok(None))
            && let Err(error) = kill_process(Pid::from_child(&self.process), Signal::INT)
                .map_err(std::io::Error::from)
                .and_then(|()| self.process.wait())
        {
            eprintln!("couldn't stop PostgreSQL, process {}: {error}", self.process.id());
        }
    }
}

/// The folder of the newest server that Debian keeps off the `PATH`; else an empty path, which leaves it to the `PATH`.
fn programs() -> PathBuf {
    let root = Path::new("/usr/lib/postgresql");
    let installed = fs::read_dir(root).into_iter().flatten().flatten();
    let servers = installed.filter(|entry| entry.path().join("bin/postgres").exists());
    let newest = servers.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()).max();
    newest.map(|version| root.join(format!("{version}/bin"))).unwrap_or_default()
}

fn postgres_id(flag: &str) -> Result<u32> {
    Ok(command::output(Command::new("id").args([flag, "postgres"]))?.parse()?)
}

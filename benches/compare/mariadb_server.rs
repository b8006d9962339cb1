//! A private MariaDB server with default settings, on loopback, which the JDBC driver needs.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Result, command, peers};

const SERVER: &str = "/usr/sbin/mariadbd";

/// A running server, killed and removed when dropped.
pub struct Server {
    process: Child,
    port: u16,
    password: String,
    folder: TempDir,
}

impl Server {
    /// Starts a server, unless MariaDB is missing.
    pub fn start() -> Result<Option<Self>> {
        let version = command::version("mariadb", "--version").and(command::version(SERVER, "--version"));
        if !peers::announce("MariaDB", version, "apt-get install mariadb-server-core mariadb-client-core") {
            return Ok(None);
        }
        let folder = tempfile::Builder::new().prefix("batch-tui-mariadb-").tempdir()?;
        let path = |name: &str| folder.path().join(name).display().to_string();
        let in_folder = |program: &str| {
            let mut command = Command::new(program);
            command.args(["--no-defaults", "--skip-name-resolve", &format!("--datadir={}", path("data"))]);
            command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
            command
        };
        command::output(in_folder("mariadb-install-db").arg("--skip-test-db"))?;

        let (port, password) =
            (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), uuid::Uuid::new_v4().to_string());
        fs::write(path("init.sql"), format!("GRANT ALL ON *.* TO bench@'127.0.0.1' IDENTIFIED BY '{password}';\n"))?;
        let process = in_folder(SERVER)
            .args(["--bind-address=127.0.0.1", &format!("--port={port}"), &format!("--socket={}", path("socket"))])
            .arg(format!("--init-file={}", path("init.sql")))
            .stdin(Stdio::null())
            .stderr(File::create(path("log"))?)
            .spawn()?;
        let mut server = Self { process, port, password, folder };
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = command::output(&mut server.client("DO 1")) {
            if server.process.try_wait()?.is_some() || Instant::now() > deadline {
                let log = fs::read_to_string(server.folder.path().join("log"))?;
                return Err(format!("MariaDB didn't start: {error}\n{log}").into());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(Some(server))
    }

    /// The `mariadb` client, about to run some SQL.
    pub fn client(&self, sql: &str) -> Command {
        let mut client = Command::new("mariadb");
        client.args([
            "--no-defaults",
            "-h127.0.0.1",
            &format!("-P{}", self.port),
            "-ubench",
            &format!("-p{}", self.password),
        ]);
        client.args(["--default-character-set=utf8mb4", "--local-infile", "--quick", "-NBre", sql]);
        client
    }

    /// The address of the database `shop` for batch-tui.
    pub fn url(&self) -> String {
        format!("mysql://bench:{}@127.0.0.1:{}/shop", self.password, self.port)
    }

    /// The same for JDBC.
    pub fn jdbc_url(&self) -> String {
        format!("jdbc:mariadb://127.0.0.1:{}/shop?user=bench&password={}", self.port, self.password)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("couldn't stop MariaDB, process {}: {error}", self.process.id());
        }
    }
}

//! A private PostgreSQL in a temporary folder, from Debian's `postgresql`.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Command, Stdio},
};

use crate::sandbox::{Sandbox, Spawned, until};

pub struct Server {
    home: tempfile::TempDir,
    tools: PathBuf,
    /// The server refuses to run as root.
    owner: Option<u32>,
    port: u16,
}

impl Server {
    /// On a Unix socket only.
    pub fn start() -> Self {
        Self::prepare(5432).configure("listen_addresses = ''")
    }

    /// Also on loopback, with a password and TLS. The certificate is `certificate()`, made out to localhost.
    pub fn start_with_tls(password: &str) -> Self {
        let server = Self::prepare(std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
                       -addext subjectAltName=DNS:localhost -keyout data/server.key -out data/server.crt";
        server.succeed(server.as_owner("openssl".into()).args(request.split_whitespace()));
        fs::set_permissions(server.home.path().join("data/server.key"), fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(
            server.home.path().join("data/pg_hba.conf"),
            "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n",
        )
        .unwrap();
        let server = server.configure("listen_addresses = '127.0.0.1'\nssl = on");
        server.sql(&format!("ALTER USER postgres PASSWORD '{password}'"));
        server
    }

    fn prepare(port: u16) -> Self {
        let versions = fs::read_dir("/usr/lib/postgresql").expect("install Debian's postgresql");
        let tools = versions.map(|version| version.unwrap().path().join("bin")).max().unwrap();
        let owner = rustix::process::geteuid().is_root().then(|| {
            let id = Command::new("id").args(["-u", "postgres"]).output().unwrap().stdout;
            String::from_utf8(id).unwrap().trim().parse().unwrap()
        });
        let server = Self { home: tempfile::tempdir().unwrap(), tools, owner, port };
        std::os::unix::fs::chown(server.home.path(), owner, None).unwrap();
        server.succeed(server.tool("initdb").args([
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C",
            "--no-sync",
        ]));
        server
    }

    fn configure(self, more: &str) -> Self {
        let settings = format!(
            "unix_socket_directories = '{}'\nport = {}\nfsync = off\n{more}\n",
            self.home.path().display(),
            self.port
        );
        fs::write(self.home.path().join("data/postgresql.auto.conf"), settings).unwrap();
        self.control(&["start"]);
        self
    }

    fn as_owner(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.home.path()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(owner) = self.owner {
            command.uid(owner);
        }
        command
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = self.as_owner(self.tools.join(name));
        command.arg("-D").arg(self.home.path().join("data"));
        command
    }

    fn succeed(&self, command: &mut Command) {
        assert!(command.status().unwrap().success(), "{command:?}\n{}", self.log());
    }

    pub fn control(&self, arguments: &[&str]) {
        self.succeed(self.tool("pg_ctl").args(["-w", "-l", "log"]).args(arguments));
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn certificate(&self) -> String {
        self.home.path().join("data/server.crt").display().to_string()
    }

    pub fn socket_folder(&self) -> String {
        self.home.path().display().to_string()
    }

    pub fn url(&self) -> String {
        self.url_on(self.port)
    }

    fn url_on(&self, port: u16) -> String {
        format!("postgres://postgres@{}:{port}/postgres", self.socket_folder().replace('/', "%2F"))
    }

    /// A job in which `URL` stands for this server.
    pub fn job(&self, yaml: &str) -> Sandbox {
        Sandbox::with_job(&yaml.replace("URL", &format!("\"{}\"", self.url())))
    }

    /// Debian's `pgbouncer` in transaction mode, and its URL. Transactions take turns at the server's processes.
    pub fn pooler(&self) -> (Spawned, String) {
        let (folder, port) = (self.socket_folder(), 6432);
        let settings = format!(
            "[databases]\npostgres = host={folder} port={} user=postgres\n[pgbouncer]\nunix_socket_dir = {folder}\n\
             listen_port = {port}\nauth_type = any\npool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\n",
            self.port
        );
        fs::write(self.home.path().join("pgbouncer.ini"), settings).unwrap();
        let mut command = self.as_owner("/usr/sbin/pgbouncer".into());
        let process = Spawned(command.arg("pgbouncer.ini").spawn().expect("install Debian's pgbouncer"));
        until("pgbouncer", || std::os::unix::net::UnixStream::connect(format!("{folder}/.s.PGSQL.{port}")).ok());
        (process, self.url_on(port))
    }

    /// The last statement's rows, a line each, with `|` between the values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let output = Command::new(self.tools.join("psql"))
            .args([&self.url(), "-XqAtc", sql])
            .env("PGTZ", "UTC")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim_end().into()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.tool("pg_ctl").args(["-m", "immediate", "stop"]).status();
    }
}

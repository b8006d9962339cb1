//! A private MariaDB or MySQL on loopback: `MYSQLD=/path/to/mysqld cargo test --test suite mysql -- --ignored`.
//! MariaDB, and the client for both, are Debian's `mariadb-server-core` and `mariadb-client-core`.

use std::{
    cell::RefCell,
    fs::{self, File},
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
    },
};

use crate::{
    cases::each,
    sandbox::{Sandbox, Spawned, until},
};

pub const PASSWORD: &str = "c0rrect-horse";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Make {
    Mariadb,
    Mysql,
}

pub const MAKES: [Make; 2] = [Make::Mariadb, Make::Mysql];

pub fn on_each_server(test: impl Fn(&Server)) {
    each(MAKES, |make| test(&Server::start(make)));
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

impl Make {
    fn program(self) -> PathBuf {
        match self {
            Self::Mariadb => "/usr/sbin/mariadbd".into(),
            Self::Mysql => std::env::var_os("MYSQLD").expect("set MYSQLD to the path of MySQL's server").into(),
        }
    }

    fn command(self, program: &Path, data: &Path) -> Command {
        let mut command = Command::new(program);
        command.arg("--no-defaults").arg(format!("--datadir={}", data.display()));
        command.args(["--skip-name-resolve", "--innodb-use-native-aio=0", "--innodb-flush-log-at-trx-commit=2"]);
        command.args(rustix::process::geteuid().is_root().then_some("--user=root"));
        command.args(match self {
            Self::Mariadb => &["--innodb-log-file-size=32M"][..],
            Self::Mysql => &["--innodb-redo-log-capacity=32M", "--mysqlx=OFF", "--skip-log-bin"],
        });
        command
    }

    /// Setting up takes seconds, so each server gets a copy of one data folder.
    fn template(self) -> &'static Path {
        static TEMPLATES: [OnceLock<PathBuf>; 2] = [OnceLock::new(), OnceLock::new()];
        TEMPLATES[self as usize].get_or_init(|| {
            let data = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{self:?}-data"));
            let _ = fs::remove_dir_all(&data);
            let (program, options) = match self {
                Self::Mariadb => {
                    ("mariadb-install-db".into(), "--skip-test-db --auth-root-authentication-method=normal")
                }
                Self::Mysql => (self.program(), "--initialize-insecure"),
            };
            succeed(self.command(&program, &data).args(options.split(' ')));
            data
        })
    }
}

/// Its defaults are unkind on purpose: not strict, latin1, MyISAM, five hours east. It has the database `shop`, the
/// account `app`, and a certificate for localhost.
pub struct Server {
    pub make: Make,
    pub port: u16,
    process: RefCell<Option<Spawned>>,
    home: tempfile::TempDir,
}

impl Server {
    pub fn start(make: Make) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { make, port, process: RefCell::default(), home: tempfile::tempdir().unwrap() };
        succeed(Command::new("cp").arg("-r").arg(make.template()).arg(server.path("data")));
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
                       -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem";
        succeed(Command::new("openssl").args(request.split_whitespace()).current_dir(&server.home));
        server.launch(true);
        succeed(server.client().args(["-e", "CREATE DATABASE shop"]));
        server.sql(&format!("CREATE USER app@'%' IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO app@'%'"));
        server
    }

    /// Kills it first, if it runs.
    pub fn launch(&self, has_tls: bool) {
        drop(self.process.take());
        let mut command = self.make.command(&self.make.program(), Path::new(&self.path("data")));
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port), "--max-allowed-packet=40M"]);
        command.args(["--sql-mode=", "--character-set-server=latin1", "--default-storage-engine=MyISAM"]);
        command.args(["--default-time-zone=+05:00", &format!("--socket={}", self.path("socket"))]);
        command.arg(format!("--tmpdir={}", self.path("")));
        match has_tls {
            true => command
                .arg(format!("--ssl-cert={}", self.certificate()))
                .arg(format!("--ssl-key={}", self.path("key.pem"))),
            false => command.arg(if self.make == Make::Mysql { "--tls-version=" } else { "--skip-ssl" }),
        };
        let mut process =
            Spawned(command.stdin(Stdio::null()).stderr(File::create(self.path("log")).unwrap()).spawn().unwrap());
        until("the server", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", fs::read_to_string(self.path("log")).unwrap());
            self.client().args(["-e", "DO 1"]).output().unwrap().status.success().then_some(())
        });
        self.process.replace(Some(process));
    }

    pub fn path(&self, name: &str) -> String {
        self.home.path().join(name).display().to_string()
    }

    pub fn certificate(&self) -> String {
        self.path("certificate.pem")
    }

    pub fn url(&self) -> String {
        format!("mysql://app:{PASSWORD}@127.0.0.1:{}/shop", self.port)
    }

    /// A job in which `URL` stands for this server.
    pub fn job(&self, yaml: &str) -> Sandbox {
        Sandbox::with_job(&yaml.replace("URL", &format!("\"{}\"", self.url())))
    }

    fn client(&self) -> Command {
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "-uroot", "-NBr", "--default-character-set=utf8mb4", "-S", &self.path("socket")]);
        client.env_remove("MYSQL_PWD").env_remove("MYSQL_HOST").env_remove("MYSQL_TCP_PORT");
        client
    }

    /// The rows, a line each, with `|` between the values. It makes InnoDB tables, and its zone is UTC.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        let sql = format!("SET default_storage_engine = InnoDB, time_zone = '+00:00'; {sql}");
        succeed(self.client().args(["shop", "-e", &sql])).replace('\t', "|")
    }

    /// The URL of a relay that cuts the connection once, at a COMMIT: before the server gets it, or before its answer.
    pub fn url_cut_at_commit(&self, number: i32, arrives: bool) -> String {
        let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.port);
        let url = self.url().replace(&format!(":{port}/"), &format!(":{}/", listener.local_addr().unwrap().port()));
        let commits_left = Arc::new(AtomicI32::new(number));
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
                let (commits_left, is_cut) = (commits_left.clone(), Arc::new(AtomicBool::new(false)));
                let answer_is_cut = is_cut.clone();
                pump([&server, &client, &client], move |_| !answer_is_cut.load(SeqCst));
                pump([&client, &server, &client], move |request| {
                    let is_due = request.ends_with(b"\x03COMMIT") && commits_left.fetch_sub(1, SeqCst) == 1;
                    is_cut.store(is_due, SeqCst);
                    arrives || !is_due
                });
            }
        });
        url + "?ssl-mode=DISABLED"
    }
}

/// Copies until something doesn't pass, and then hangs up on the client. The server isn't told, as on a broken network.
fn pump([from, to, client]: [&TcpStream; 3], passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let [mut from, mut to, client] = [from, to, client].map(|end| end.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..length]) {
                return drop(client.shutdown(Shutdown::Both));
            }
            let _ = to.write_all(&buffer[..length]);
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

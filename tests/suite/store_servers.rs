//! A private MinIO or OpenSSH on the loopback interface, behind a relay that can count, hold and cut what passes.

#![cfg(feature = "network")]

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;

use crate::{
    cases::files_under,
    sandbox::{Sandbox, Spawned, until},
};

pub const SECRET: &str = "dummy-secret-4711";

/// What a relay does to the next connections, and what it has seen.
#[derive(Default)]
pub struct Line {
    pub bytes_down: usize,
    pub bytes_up: usize,
    /// The connection is cut, once, when so many bytes have gone that way.
    pub cut_down_at: Option<usize>,
    pub cut_up_at: Option<usize>,
    /// Nothing more goes down after so many bytes.
    pub hold_down_at: Option<usize>,
    /// The answer to the next request with this text in it is lost.
    pub loses_answer_to: Option<&'static str>,
}

fn relay(target: u16, line: Arc<Mutex<Line>>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", target)) else { continue };
            let (ends, is_doomed) = (Arc::new([client, server]), Arc::new(Mutex::new(false)));
            for is_up in [true, false] {
                let (ends, line, is_doomed) = (ends.clone(), line.clone(), is_doomed.clone());
                std::thread::spawn(move || pump(&ends, is_up, &line, &is_doomed));
            }
        }
    });
    port
}

fn pump([client, server]: &[TcpStream; 2], is_up: bool, line: &Mutex<Line>, is_doomed: &Mutex<bool>) {
    let ((mut from, mut to), mut buffer) = (if is_up { (client, server) } else { (server, client) }, [0; 16 << 10]);
    let _ = to.set_nodelay(true);
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        until("the line", || (is_up || line.lock().is_free()).then_some(()));
        let mut guard = line.lock();
        let Line { bytes_down, bytes_up, cut_down_at, cut_up_at, loses_answer_to, .. } = &mut *guard;
        let (passed, cut_at) = if is_up { (bytes_up, cut_up_at) } else { (bytes_down, cut_down_at) };
        *passed += count;
        let is_asked = |text: &mut &str| is_up && memchr::memmem::find(&buffer[..count], text.as_bytes()).is_some();
        *is_doomed.lock() |= loses_answer_to.take_if(is_asked).is_some();
        let is_cut = cut_at.take_if(|at| *passed >= *at).is_some() || (!is_up && *is_doomed.lock());
        drop(guard);
        if is_cut || to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    let _ = (client.shutdown(Shutdown::Both), server.shutdown(Shutdown::Both));
}

impl Line {
    fn is_free(&self) -> bool {
        self.hold_down_at.is_none_or(|at| self.bytes_down < at)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    S3,
    Sftp,
}

pub const KINDS: [Kind; 2] = [Kind::S3, Kind::Sftp];

pub struct Store {
    /// Of its top folder, through the relay.
    pub url: String,
    kind: Kind,
    port: u16,
    env: Vec<(String, String)>,
    line: Arc<Mutex<Line>>,
    process: Option<Spawned>,
    pub home: Sandbox,
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl Store {
    pub fn start(kind: Kind) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (line, home) = (Arc::<Mutex<Line>>::default(), Sandbox::new());
        let relayed = relay(port, line.clone());
        let mut store = Self { url: String::new(), kind, port, env: Vec::new(), line, process: None, home };
        match kind {
            Kind::S3 => store.set_up_minio(relayed),
            Kind::Sftp => store.set_up_openssh(relayed),
        }
        store.env.push(("STORE".into(), store.url.clone()));
        store
    }

    fn set_up_minio(&mut self, relayed: u16) {
        self.revive();
        // The tests' own requests then need no signature.
        let open = r#"{"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:*",
            "Resource": ["arn:aws:s3:::store", "arn:aws:s3:::store/*"]}], "Version": "2012-10-17"}"#;
        for (query, body) in [("", ""), ("?policy=", open)] {
            let mut curl = Command::new("curl");
            curl.args(["-qsSf", "--noproxy", "*", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3", "--retry", "9"]);
            curl.args(["-u", &format!("dummy-key:{SECRET}"), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
            succeed(curl.args(["-d", body, &format!("http://127.0.0.1:{}/store{query}", self.port)]));
        }
        self.url = "s3://store".into();
        let variables = [
            ("AWS_ENDPOINT_URL", &*format!("http://127.0.0.1:{relayed}")),
            ("AWS_ACCESS_KEY_ID", "dummy-key"),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_SESSION_TOKEN", ""),
            ("AWS_REGION", "us-east-1"),
        ];
        self.env = variables.map(|(name, value)| (name.into(), value.into())).into();
    }

    fn set_up_openssh(&mut self, relayed: u16) {
        let home = &self.home;
        for key in ["host", "user"] {
            succeed(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(home.path(key)));
        }
        fs::create_dir(home.path("files")).unwrap();
        let (folder, port) = (home.path("").display().to_string(), self.port);
        home.write("known_hosts", format!("store {}", home.read("host.pub")));
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}host\nAuthorizedKeysFile {folder}user.pub\nPidFile none\n\
             StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxStartups 100\n\
             DisableForwarding yes\nKexAlgorithms curve25519-sha256\nForceCommand internal-sftp\n\
             Subsystem sftp internal-sftp\n"
        );
        home.write("server", server);
        let client = format!(
            "HostKeyAlias store\nUserKnownHostsFile {folder}known_hosts\nGlobalKnownHostsFile /dev/null\n\
             IdentityFile {folder}user\nIdentitiesOnly yes\nIdentityAgent none\nStrictHostKeyChecking accept-new\n"
        );
        home.write("client", client);
        // As root sshd insists on this folder, which only its service would create.
        let _ = fs::create_dir_all("/run/sshd");
        self.env = vec![("BATCH_TUI_SSH".into(), format!("ssh -F {folder}client"))];
        let user = succeed(Command::new("id").arg("-un"));
        self.url = format!("sftp://{}@127.0.0.1:{relayed}{folder}files", user.trim());
        self.revive();
    }

    pub fn revive(&mut self) {
        let (mut command, ready) = match self.kind {
            Kind::S3 => {
                let mut minio = Command::new(std::env::var("MINIO").unwrap_or("minio".into()));
                minio.args(["server", "data", "--address", &format!("127.0.0.1:{}", self.port)]);
                minio.envs([("MINIO_UPDATE", "off"), ("MINIO_CALLHOME_ENABLE", "off"), ("MINIO_BROWSER", "off")]);
                minio.envs([("MINIO_ROOT_USER", "dummy-key"), ("MINIO_ROOT_PASSWORD", SECRET)]);
                (minio, "API:")
            }
            Kind::Sftp => {
                let mut sshd = Command::new("/usr/sbin/sshd");
                sshd.args(["-D", "-e", "-f"]).arg(self.home.path("server"));
                (sshd, "Server listening")
            }
        };
        let log = File::create(self.home.path("log")).unwrap();
        command.current_dir(self.home.path("")).env("HOME", self.home.path(""));
        let started = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        self.process = Some(Spawned(started.expect("install openssh-server, and set MINIO to conda-forge's minio")));
        until("the server to start", || self.home.read("log").contains(ready).then_some(()));
    }

    /// A session outlives OpenSSH's listener, so the line is cut too.
    pub fn kill(&mut self) {
        self.process = None;
        self.set_line(Line { cut_down_at: Some(0), ..Line::default() });
    }

    /// Counts from 0 again.
    pub fn set_line(&self, line: Line) {
        *self.line.lock() = line;
    }

    pub fn bytes_down(&self) -> usize {
        self.line.lock().bytes_down
    }

    /// A sandbox whose commands reach this server. In the job, `@/` stands for its top folder.
    pub fn job(&self, yaml: &str) -> Sandbox {
        let mut sandbox = Sandbox::new();
        self.admit(&mut sandbox);
        sandbox.job(&yaml.replace("@/", &format!("{}/", self.url)));
        sandbox
    }

    pub fn admit(&self, sandbox: &mut Sandbox) {
        sandbox.env.extend(self.env.iter().cloned());
    }

    fn agent() -> ureq::Agent {
        ureq::Agent::config_builder().proxy(None).build().into()
    }

    fn object_url(&self, name: &str) -> String {
        let key = utf8_percent_encode(name, NON_ALPHANUMERIC).to_string().replace("%2F", "/");
        format!("http://127.0.0.1:{}/store/{key}", self.port)
    }

    /// The keys in an answer about the bucket.
    pub fn keys(&self, query: &str) -> Vec<String> {
        let answer = Self::agent().get(format!("http://127.0.0.1:{}/store?{query}", self.port)).call();
        let listing = answer.unwrap().into_body().read_to_string().unwrap();
        let keys = Regex::new("<Key>(.*?)</Key>").unwrap();
        keys.captures_iter(&listing).map(|found| quick_xml::escape::unescape(&found[1]).unwrap().into()).collect()
    }

    /// On SFTP each version is long settled, and later than the one before.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        if self.kind == Kind::S3 {
            return drop(Self::agent().put(self.object_url(name)).send(content.as_ref()).unwrap());
        }
        let name = format!("files/{name}");
        let before = self.home.path(&name).metadata().and_then(|found| found.modified());
        self.home.write(&name, content);
        let modified = before.unwrap_or(SystemTime::now() - Duration::from_secs(600)) + Duration::from_secs(5);
        File::open(self.home.path(&name)).unwrap().set_modified(modified).unwrap();
    }

    /// All that is under a folder such as `out/`, hidden files too, by their paths within it.
    pub fn files(&self, folder: &str) -> BTreeMap<String, String> {
        if self.kind == Kind::Sftp {
            return contents(&self.home.path(&format!("files/{folder}")));
        }
        let file = |key: String| {
            let mut bytes = Vec::new();
            let answer = Self::agent().get(self.object_url(&key)).call();
            answer.unwrap().into_body().into_reader().read_to_end(&mut bytes).unwrap();
            (key[folder.len()..].into(), String::from_utf8_lossy(&bytes).into())
        };
        self.keys(&format!("list-type=2&prefix={folder}")).into_iter().map(file).collect()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.files(folder).into_keys().collect()
    }
}

pub fn contents(folder: &Path) -> BTreeMap<String, String> {
    let file = |name: String| (name.clone(), String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap()).into());
    files_under(folder).into_iter().map(file).collect()
}

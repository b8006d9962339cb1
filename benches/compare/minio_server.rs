//! A private MinIO on the loopback interface, with one bucket.

use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::{Result, command, peers};

/// A running server, stopped when dropped.
pub struct Server {
    process: Child,
    endpoint: String,
    /// Made up for this server, since anybody on the machine can reach its port.
    secret: String,
}

impl Server {
    /// Starts a server with its data in `folder`, unless MinIO or curl is missing.
    pub fn start(folder: &Path) -> Result<Option<Self>> {
        let program = std::env::var("MINIO").unwrap_or("minio".into());
        let install = "micromamba create -p DIR -c conda-forge minio-server, and set MINIO=DIR/bin/minio";
        if !peers::announce("MinIO", command::version(&program, "--version"), install)
            || !peers::announce("curl", command::version("curl", "--version"), "apt-get install curl")
        {
            return Ok(None);
        }
        let (address, secret) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?, uuid::Uuid::new_v4().to_string());
        let process = Command::new(program)
            .args(["server", "minio-data", "--address", &address.to_string()])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_CALLHOME_ENABLE", "off"), ("MINIO_BROWSER", "off")])
            .envs([("MINIO_ROOT_USER", "bench"), ("MINIO_ROOT_PASSWORD", &secret)])
            .env("HOME", folder)
            .current_dir(folder)
            .stdout(Stdio::null())
            .stderr(File::create(folder.join("minio.log"))?)
            .spawn()?;
        let server = Self { process, endpoint: format!("http://{address}"), secret };
        command::output(server.curl("").args([
            "-X",
            "PUT",
            "--retry",
            "30",
            "--retry-delay",
            "1",
            "--retry-connrefused",
        ]))?;
        Ok(Some(server))
    }

    /// A signed request for a key of the bucket `bench`.
    pub fn curl(&self, key: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-qsSf", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args(["-u", &format!("bench:{}", self.secret), "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        curl.arg(format!("{}/bench/{key}", self.endpoint));
        curl
    }

    /// Points a command's AWS variables at this server.
    pub fn admit(&self, mut command: Command) -> Command {
        command.env("AWS_ENDPOINT_URL", &self.endpoint).env("AWS_REGION", "us-east-1").env_remove("AWS_SESSION_TOKEN");
        command.env("AWS_ACCESS_KEY_ID", "bench").env("AWS_SECRET_ACCESS_KEY", &self.secret);
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

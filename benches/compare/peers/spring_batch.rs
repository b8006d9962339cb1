//! Spring Batch: the Maven project in `benches/spring-batch`, built on demand.

use std::fs;
use std::process::Command;

use crate::orders::INPUT;
use crate::{Result, command};

/// Its name in the results.
pub const NAME: &str = "Spring Batch";

const POM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/spring-batch/pom.xml");
const BUILD: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/spring-batch");

/// The job, compiled.
pub struct SpringBatch {
    class_path: String,
}

impl SpringBatch {
    /// Compiles the job, unless Maven or a JDK is missing. The first build downloads its libraries.
    pub fn build() -> Result<Option<Self>> {
        let tools = command::version("mvn", "--version").and(command::version("javac", "--version"));
        let (Some(_), Some(java)) = (tools, command::version("java", "--version")) else {
            super::announce(NAME, None, "apt-get install maven default-jdk-headless (Java 17 or later)");
            return Ok(None);
        };
        let folder = format!("-Dbuild.folder={BUILD}");
        command::output(Command::new("mvn").args(["--batch-mode", "--quiet", "--file", POM, &folder, "compile"]))?;

        let libraries = fs::read_to_string(format!("{BUILD}/libraries"))?;
        let version =
            libraries.split(':').find_map(|jar| jar.rsplit_once("spring-batch-core-")?.1.strip_suffix(".jar"));
        println!("{NAME}: {} on {java}", version.ok_or("Maven resolved no spring-batch-core")?);
        Ok(Some(Self { class_path: format!("{BUILD}/classes:{libraries}") }))
    }

    /// Runs the job with its repository in `database`, and its rows in the table `orders` there or else in `file`.
    pub fn command(&self, database: &str, file: Option<&str>) -> Command {
        self.command_for(INPUT, database, file)
    }

    /// The same for another input, which is read as XML if its name says so.
    pub fn command_for(&self, input: &str, database: &str, file: Option<&str>) -> Command {
        let mut command = Command::new("java");
        command.args(["-XX:+UseParallelGC", "-Xmx64m"]);
        command.args(["-cp", &self.class_path, "bench.OrdersJob", input, database]).args(file);
        command
    }
}

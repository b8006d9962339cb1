//! The commands that start a worker, and that end one that has been given up.

use std::time::Duration;

use crate::{
    definition::Remote,
    domain::{At, Error, Result, Stop},
    expr::Templated,
    item::StepContext,
    process::Running,
};

/// These would make srun label, redirect or echo the worker's lines.
const UNSET: [&str; 4] = ["SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE"];

pub(super) struct Started {
    pub launcher: Running,
    pub program: String,
    pub shares_allocation: bool,
}

pub(super) fn start(remote: &Remote, context: &StepContext) -> Result<Started> {
    let render =
        |words: &[Templated<String>]| words.iter().map(|word| word.get(context.scope())).collect::<Result<Vec<_>>>();
    let mut arguments = match remote {
        Remote::Slurm(slurm) => {
            let own =
                ["srun".into(), "--nodes=1".into(), "--ntasks=1".into(), format!("--job-name={}", context.name())];
            [own.into(), render(&slurm.args)?].concat()
        }
        Remote::Command(words) => render(words)?,
    };
    if arguments.iter().any(|word| context.shell.log.mask(word) != *word) {
        return Err(
            Error::fatal("`remote` holds a secret, which would show on a command line").hint("pass it another way")
        );
    }
    let program = std::env::current_exe().at("can't tell where batch-tui is")?;
    arguments.extend([program.display().to_string(), "worker".into()]);
    Ok(Started {
        launcher: Running::converse(&context.shell, &arguments, &UNSET)?,
        shares_allocation: joins_allocation(&arguments, context),
        program: arguments.swap_remove(0),
    })
}

/// srun takes an allocation from `--jobid`, which may be shortened, or from its environment.
fn joins_allocation(arguments: &[String], context: &StepContext) -> bool {
    let is_set = |name| std::env::var_os(name).is_some() || context.shell.env.iter().any(|(set, _)| set == name);
    arguments.iter().any(|word| word.starts_with("--jobi")) || is_set("SLURM_JOB_ID") || is_set("SLURM_JOBID")
}

/// A plain scancel would leave the worker 30 s. An allocation that others use is left alone.
pub(super) fn cancel(job: &str, step: &str, shares_allocation: bool, context: &StepContext) {
    let kill = ["scancel", "--quiet", "--signal=KILL", &format!("{job}.{step}")].map(String::from).to_vec();
    let release = (!shares_allocation).then(|| ["scancel", "--quiet", job].map(String::from).to_vec());
    for arguments in [kill].into_iter().chain(release) {
        // The worker is fenced whether or not this works.
        let _ = Running::start(&context.shell, &arguments)
            .and_then(|mut running| running.wait(&Stop::default().child(Some(Duration::from_secs(5)))));
    }
}

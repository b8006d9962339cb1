//! Shows a foreground run on standard error, from what the repository says: bars on a terminal, else plain lines.

use std::{
    collections::{HashMap, HashSet},
    io::IsTerminal,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::note;
use crate::{
    domain::{
        StepExecution, StepPath, Warning, now,
        text::{elapsed, grouped, printable},
    },
    repository::Repository,
};

const POLL_EVERY: Duration = Duration::from_millis(200);
const MAX_BARS: usize = 12;
const BAR_STEPS: u64 = 1000;

/// Returns when `ended` is closed.
pub(super) fn watch(repository: &Repository, execution_id: i64, ended: Receiver<()>) {
    let mut view = View {
        bars: std::io::stderr().is_terminal().then(MultiProgress::new),
        running: HashMap::new(),
        warned: HashSet::new(),
    };
    let (mut revision, mut last_warning, mut is_over) = (0, 0, false);
    while !is_over {
        is_over = ended.recv_timeout(POLL_EVERY) != Err(RecvTimeoutError::Timeout);
        let news = repository.read(|tables| {
            Ok((
                tables.steps_changed(execution_id, revision)?,
                tables.warnings_with_children(execution_id, last_warning)?,
            ))
        });
        if let Ok(((steps, latest), warnings)) = news {
            revision = latest;
            last_warning = warnings.last().map_or(last_warning, |warning| warning.id);
            view.update(&steps, &warnings);
        }
    }
    view.running.values().flatten().for_each(ProgressBar::finish_and_clear);
}

struct View {
    bars: Option<MultiProgress>,
    running: HashMap<i64, Option<ProgressBar>>,
    /// Every partition of a step may have the same thing to say.
    warned: HashSet<(String, String)>,
}

fn counts(step: &StepExecution) -> String {
    let totals = &step.totals;
    match step.progress.counts_items {
        true => format!(
            "read {}, wrote {}, skipped {}",
            grouped(totals.read_count),
            grouped(totals.write_count),
            grouped(totals.skip_count())
        ),
        false => String::new(),
    }
}

impl View {
    fn warning_line(&mut self, warning: &Warning) -> Option<String> {
        let step = warning.step.as_deref().unwrap_or("job");
        let is_new = self.warned.insert((StepPath(step).id().into(), warning.text.clone()));
        is_new.then(|| format!("warning: {}: {}", printable(step), warning.text))
    }

    fn update(&mut self, steps: &[StepExecution], warnings: &[Warning]) {
        let mut lines: Vec<String> = warnings.iter().filter_map(|warning| self.warning_line(warning)).collect();
        for step in steps {
            let name = printable(&step.name);
            if !step.status.is_running() {
                if let (Some(bars), Some(Some(bar))) = (&self.bars, self.running.remove(&step.id)) {
                    bar.finish_and_clear();
                    bars.remove(&bar);
                }
                let counts = Some(counts(step))
                    .filter(|counts| !counts.is_empty())
                    .map(|counts| format!(": {counts}"))
                    .unwrap_or_default();
                lines.push(format!(
                    "{} {name} {} in {}{counts}",
                    step.status.glyph(),
                    step.status,
                    elapsed(step.duration(now()))
                ));
            } else if self.bars.is_some() {
                self.draw(step);
            } else if self.running.insert(step.id, None).is_none() {
                lines.push(format!("{} {name} {}", step.status.glyph(), step.status));
            }
        }
        match &self.bars {
            Some(bars) => {
                self.running.values().flatten().for_each(ProgressBar::tick);
                if !lines.is_empty() {
                    bars.suspend(|| note(lines.join("\n")));
                }
            }
            None if lines.is_empty() => {}
            None => note(lines.join("\n")),
        }
    }

    fn draw(&mut self, step: &StepExecution) {
        let has_room = self.running.len() < MAX_BARS || self.running.contains_key(&step.id);
        let Some(bars) = self.bars.as_ref().filter(|_| has_room) else { return };
        let Some(bar) = self.running.entry(step.id).or_insert_with(|| Some(bars.add(ProgressBar::new(BAR_STEPS))))
        else {
            return;
        };
        let template = match step.progress.fraction {
            Some(_) => "{spinner} {prefix:20} {bar:24} {percent:>3}% {elapsed:>4} {wide_msg}",
            None => "{spinner} {prefix:20} {elapsed:>4} {wide_msg}",
        };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        bar.set_prefix(printable(&step.name).into_owned());
        let pass = step.current_pass().map(|pass| format!("{pass} · ")).unwrap_or_default();
        let parts = [Some(pass + &counts(step)), step.wait.as_ref().map(|wait| wait.describe(now()))];
        let parts: Vec<String> = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect();
        bar.set_message(printable(&parts.join(" · ")).into_owned());
        bar.set_position((step.progress.fraction.unwrap_or(0.0) * BAR_STEPS as f64) as u64);
    }
}

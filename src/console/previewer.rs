//! Reads a preview's items off the drawing thread: a sort needs its whole input first.

use std::{
    path::PathBuf,
    sync::{Arc, mpsc::Sender},
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::{
    event::Event,
    items::{ItemTable, OpenPreview},
};
use crate::{
    definition::{Job, Registry},
    domain::Stop,
    engine::{self, OperatorError, PreviewRequest},
    repository::Repository,
};

/// How long quitting waits for a preview to remove what it has spilled.
const TIME_TO_TIDY: Duration = Duration::from_secs(2);

pub(super) struct Previewer {
    pub repository: Arc<Repository>,
    pub registry: Registry,
    pub events: Sender<Event>,
    pub started: Vec<(Stop, JoinHandle<()>)>,
}

impl Previewer {
    pub fn start(&mut self, file: PathBuf, request: PreviewRequest) -> OpenPreview {
        let (number, step, stop) = (self.started.len(), request.step.clone(), request.stop.clone());
        let (repository, registry, events) = (self.repository.clone(), self.registry.clone(), self.events.clone());
        let thread = std::thread::spawn(move || {
            let job = Job::load(&file, &registry).map_err(OperatorError::from);
            let table = match job.and_then(|job| engine::preview(job, &request, Some(&repository))) {
                Ok(preview) => ItemTable::of(preview),
                Err(refusal) => ItemTable { error: Some(refusal.to_string()), ..ItemTable::default() },
            };
            let _ = events.send(Event::Previewed(number, Box::new(table)));
        });
        self.started.push((stop.clone(), thread));
        OpenPreview { number, step, stop, table: None }
    }
}

impl Drop for Previewer {
    fn drop(&mut self) {
        self.started.iter().for_each(|(stop, _)| stop.request_at_once());
        let start = Instant::now();
        while self.started.iter().any(|(_, thread)| !thread.is_finished()) && start.elapsed() < TIME_TO_TIDY {
            std::thread::sleep(Stop::POLL);
        }
    }
}

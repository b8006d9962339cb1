//! The terminal console. It only reads the repository, and launches runs as separate processes.
//!
//! The `watcher` thread answers a `Query` with a `Snapshot`; `update` applies events to the `App`; `view` draws it.

mod actions;
mod backfill;
mod catalog;
mod commands;
mod event;
mod form;
mod navigate;
mod rates;
mod request;
mod schedule_keys;
mod schedule_rows;
mod snapshot;
mod spawn;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod tree;
mod update;
mod view;
mod watcher;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::Duration,
};

use actions::Vetter;
pub(crate) use actions::refusal_text;
use event::Event;
use request::{ActionRequest, Verb};
use spawn::Spawner;
use state::{App, Settings};
use terminal::Screen;
use update::Effect;
use watcher::Watcher;

use crate::{
    definition::Registry,
    domain::{At, Error, Result, Zone, now},
    repository::Repository,
};

/// The longest that the loop sleeps, and so the longest that a lost terminal goes unnoticed.
const TICK: Duration = Duration::from_millis(500);

pub(crate) struct Options {
    pub repository: Arc<Repository>,
    pub registry: Registry,
    /// The folder whose job files are listed.
    pub folder: Option<PathBuf>,
    /// A job file to start, with its parameters as typed.
    pub start: Option<(PathBuf, Vec<(String, String)>)>,
    pub read_only: bool,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let Options { repository, registry, folder, start, read_only } = options;
    let (events, inbox) = mpsc::channel();
    let spawner = Spawner::new(repository.path(), events.clone())?;
    let vetter = Vetter { repository: &repository, registry: &registry };
    let has_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut app = App::new(Settings { read_only, has_color, zone: Zone::default() }, now());
    let perform = |app: &mut App, request: ActionRequest| {
        if let Some(launch) = app.on_verdict(vetter.vet(request)) {
            spawner.spawn(launch);
        }
    };

    repository.recover()?;
    let opened = start.as_ref().map(|(file, _)| file.clone());
    if let Some((file, params)) = start {
        app.job = catalog::JobFile::load(&file, &registry).outline().map(|outline| outline.name.clone());
        if !read_only {
            perform(&mut app, ActionRequest { params, ..ActionRequest::new(Verb::Open(file)) });
        }
    }
    let mut asked = app.query();
    let catalog = catalog::Catalog::new(folder, opened, registry.clone());
    let queries = Watcher::new(repository.clone(), catalog).spawn(asked.clone(), events.clone());
    let mut screen = Screen::enter(events.clone()).at("the terminal")?;

    loop {
        let first = inbox.recv_timeout(TICK).unwrap_or(Event::Tick);
        if screen.is_lost() {
            return Ok(());
        }
        // Whatever has queued up shares one frame, so that a held key never falls behind.
        for event in std::iter::once(first).chain(inbox.try_iter()) {
            match app.update(event, now()) {
                Some(Effect::Quit) => return Ok(()),
                Some(Effect::Crash) => return Err(Error::fatal("the console can't go on")),
                Some(Effect::Perform(request)) => perform(&mut app, request),
                None => {}
            }
        }
        if app.query() != asked {
            asked = app.query();
            let _ = queries.send(asked.clone());
        }
        if std::mem::take(&mut app.needs_drawing) {
            screen.draw(|frame| view::draw(frame, &app)).at("the terminal")?;
        }
    }
}

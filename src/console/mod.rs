//! The terminal console. It only reads the repository, and launches runs as separate processes.
//!
//! The `watcher` thread answers a `Query` with a `Snapshot`; `update` applies events to the `App`; `view` draws it.

mod actions;
mod advice;
mod backfill;
mod catalog;
mod commands;
mod editor;
mod event;
mod form;
mod items;
mod keys;
mod mending_keys;
mod mouse;
mod navigate;
mod offers;
mod paging;
mod previewer;
mod profile_field;
mod query;
mod rates;
mod records;
mod repetition;
mod request;
mod schedule_keys;
mod schedule_rows;
mod search;
mod skip_groups;
mod snapshot;
mod spawn;
mod state;
mod step_rows;
mod terminal;
#[cfg(test)]
mod tests;
mod tree;
mod tree_layout;
mod update;
mod usual;
mod view;
mod viewport;
mod watcher;

use std::{
    io,
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, mpsc},
    time::Duration,
};

use actions::{Vetter, Work};
pub(crate) use advice::refusal_text;
use event::{Effect, Event};
use previewer::Previewer;
use request::{ActionRequest, Verb};
use spawn::Spawner;
use state::{App, Overlay, Settings};
use terminal::Screen;
use watcher::Watcher;

use crate::{
    definition::Registry,
    domain::{At, Error, Result, Zone, now, panic_point},
    repository::Repository,
};

/// The longest that the loop sleeps, and so the longest that a lost terminal goes unnoticed.
const TICK: Duration = Duration::from_millis(500);

pub(crate) struct Options {
    pub repository: Arc<Repository>,
    pub registry: Registry,
    /// That of the schedules shown, and of launches unless their form names another.
    pub profile: Option<String>,
    /// The folder whose job files are listed.
    pub folder: Option<PathBuf>,
    /// A job file to start, with its parameters as typed.
    pub start: Option<(PathBuf, Vec<(String, String)>)>,
    pub read_only: bool,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let Options { repository, registry, profile, folder, start, read_only } = options;
    let (events, inbox) = mpsc::channel();
    let spawner = Spawner::new(repository.path(), profile.clone(), events.clone())?;
    let has_color = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    repository.recover()?;
    let mut console = Console {
        app: App::new(Settings { read_only, has_color, zone: Zone::default() }, now()),
        screen: Screen::enter(events.clone()).at("the terminal")?,
        vetter: Vetter { repository: &repository, registry: &registry, profile: profile.as_deref() },
        spawner,
        previewer: Previewer {
            repository: repository.clone(),
            registry: registry.clone(),
            events: events.clone(),
            started: Vec::new(),
        },
    };
    let opened = start.as_ref().map(|(file, _)| file.clone());
    if let Some((file, params)) = start {
        console.app.job = catalog::JobFile::load(&file, &registry).outline().map(|outline| outline.name.clone());
        if !read_only {
            console.perform(ActionRequest { params, ..ActionRequest::new(Verb::Open(file)) })?;
        }
    }
    let mut asked = console.app.query();
    let catalog = catalog::Catalog::new(folder, opened, registry.clone(), profile.clone());
    let queries = Watcher::new(repository.clone(), catalog).spawn(asked.clone(), events);

    loop {
        let first = inbox.recv_timeout(TICK).unwrap_or(Event::Tick);
        if console.screen.is_lost() {
            return Ok(());
        }
        // Whatever has queued up shares one frame, so that a held key never falls behind.
        for event in std::iter::once(first).chain(inbox.try_iter()) {
            if console.handle(event)?.is_break() {
                return Ok(());
            }
        }
        if console.app.query() != asked {
            asked = console.app.query();
            let _ = queries.send(asked.clone());
        }
        if std::mem::take(&mut console.app.needs_drawing) {
            console.screen.draw(|frame| view::draw(frame, &console.app)).at("the terminal")?;
            panic_point("drawn");
        }
    }
}

/// The state, with all that does its I/O.
struct Console<'a> {
    app: App,
    screen: Screen,
    vetter: Vetter<'a>,
    spawner: Spawner,
    previewer: Previewer,
}

impl Console<'_> {
    fn handle(&mut self, event: Event) -> Result<ControlFlow<()>> {
        match event {
            Event::EndOfInput => self.screen.read_on(),
            Event::Interrupt if self.screen.is_interrupted() => return Ok(ControlFlow::Break(())),
            _ => {}
        }
        let done = match self.app.update(event, now()) {
            None => Ok(()),
            Some(Effect::Quit) => return Ok(ControlFlow::Break(())),
            Some(Effect::Crash) => return Err(Error::fatal("the console can't go on")),
            Some(Effect::Perform(request)) => self.perform(request),
            Some(Effect::Copy(text)) => self.screen.copy(&text),
            Some(Effect::Suspend) => self.suspend(),
        };
        done.at("the terminal").map(ControlFlow::Continue)
    }

    fn perform(&mut self, request: ActionRequest) -> io::Result<()> {
        match self.app.on_verdict(self.vetter.vet(request)) {
            None => {}
            Some(Work::Launch(launch)) => self.spawner.spawn(launch),
            Some(Work::Preview(file, request)) => {
                self.app.open(Overlay::Preview(Box::new(self.previewer.start(file, *request))))
            }
            Some(Work::Edit(editing)) => {
                let edited = self.screen.lend(|| editing.run())?;
                self.app.now = now();
                match edited {
                    Ok(()) => editing.remark.into_iter().for_each(|remark| self.app.say(remark)),
                    Err(fault) => self.app.refuse(fault),
                }
            }
        }
        Ok(())
    }

    fn suspend(&mut self) -> io::Result<()> {
        if !self.screen.suspend()? {
            self.app.refuse("no shell could bring the console back, so it can't be suspended");
        }
        Ok(())
    }
}

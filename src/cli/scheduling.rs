//! `due` and `scheduler`, and the processes that they start.

use std::{
    cell::RefCell,
    path::Path,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::consts::{SIGINT, SIGTERM};

use super::{
    CommandResult, Session,
    arguments::Looking,
    launching,
    output::{note, print, print_json},
    slot_lines, summary,
};
use crate::{
    domain::{At, now, schedule::Time, text::counted},
    schedule::{self, Action, Dispatcher, Entry, Folder, Mode, News, Task},
};

pub(super) fn due(session: &Session, looking: &Looking, now: Option<Time>, dry_run: bool) -> CommandResult {
    let folder = Folder::open(&looking.folder, session.registry.clone(), session.profile.name())?;
    let repository = session.operator()?.repository;
    let entries = RefCell::new(Vec::<Entry>::new());
    let tell = |news| match news {
        News::Began(_) => {}
        News::Fault(fault) => note(fault),
        News::Entries(more) => {
            // Cron mails any output, so a slot that goes on waiting is worth a line only beside something new.
            let is_news = |entry: &Entry| entry.action != Action::Waiting || entry.status.is_some();
            if !session.json && (dry_run || !entries.borrow().is_empty() || more.iter().any(is_news)) {
                let _ = print(&slot_lines::render(&more, ""));
            }
            entries.borrow_mut().extend(more);
        }
    };
    let is_well = match dry_run {
        true => repository.read(|tables| schedule::dry_run(tables, &folder, now, &tell))?,
        false => Dispatcher::new(&repository, folder, Mode::Once(now), looking.max_runs.get(), &tell)?.run()?,
    };
    if session.json {
        print_json(&*entries.borrow())?;
    }
    Ok(u8::from(!is_well))
}

pub(super) fn scheduler(session: &Session, looking: &Looking) -> CommandResult {
    // It holds nothing that has to be put away, and its runs go on without it.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(AtomicBool::new(true)))
            .at("can't handle signals")?;
    }
    let folder = Folder::open(&looking.folder, session.registry.clone(), session.profile.name())?;
    let repository = session.operator()?.repository;
    note(format!("watching {} in {}", counted(folder.roster.jobs.len() as u64, "schedule"), looking.folder.display()));
    let log = |entries: &[Entry]| {
        let _ = print(&match session.json {
            true => entries.iter().map(|entry| format!("{}\n", serde_json::json!(entry))).collect(),
            false => slot_lines::render(entries, &format!("{} ", summary::local_time(now()))),
        });
    };
    let tell = |news| match news {
        News::Began(entry) => log(&[entry]),
        News::Entries(entries) => log(&entries),
        News::Fault(fault) => note(fault),
    };
    Dispatcher::new(&repository, folder, Mode::ForEver, looking.max_runs.get(), &tell)?.run()?;
    Ok(0)
}

pub(super) fn perform(session: &Session, file: &Path, task: &Task) -> CommandResult<()> {
    let operator = launching::stoppable_operator(session, true)?;
    Ok(task.perform(&operator, file, |line| drop(print(&format!("{line}\n"))))?)
}

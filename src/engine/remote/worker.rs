//! The `worker` command's side: one partition, on whatever node the launcher chose.

use std::{
    collections::VecDeque,
    io::{BufRead, Write},
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::protocol::{Answer, Assignment, FromWorker, NUDGE, PING_EVERY, ToWorker, VERSION, WORKER_PATIENCE, line};
use crate::{
    definition::{Job, Registry},
    domain::{Error, Result, Stop, guard},
    engine::{
        attempt::Attempt,
        journal::{Journal, Request},
        partition,
        place::Place,
        run::Run,
    },
};

struct Uplink {
    output: Mutex<Box<dyn Write + Send>>,
    /// Those who wait for an answer, in the order they asked.
    waiting: Mutex<VecDeque<Sender<Answer>>>,
}

impl Uplink {
    fn send(&self, message: &FromWorker<&Request>, answer: Option<Sender<Answer>>) -> Result<()> {
        let (line, mut output) = (line(message)?, self.output.lock());
        self.waiting.lock().extend(answer);
        output.write_all(&line)?;
        Ok(output.flush()?)
    }
}

impl Journal for Uplink {
    fn record(&self, request: &Request) -> Result<i64> {
        let (sender, answer) = mpsc::channel();
        self.send(&FromWorker::Record(request), request.needs_answer().then_some(sender))?;
        if !request.needs_answer() {
            return Ok(0);
        }
        answer.recv()?.map_err(|(message, failure)| failure.into_fatal(&message))
    }
}

enum Event {
    Heard(ToWorker),
    Ended(Result<()>),
}

/// Serves one assignment. When it returns the process must exit, whatever its threads are doing.
pub(crate) fn serve(
    registry: Registry,
    mut input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
) -> Result<()> {
    let uplink = Arc::new(Uplink { output: Mutex::new(Box::new(output)), waiting: Mutex::default() });
    let (events, inbox) = mpsc::channel();
    let (heard, nudging) = (events.clone(), uplink.clone());
    std::thread::spawn(move || {
        let lines = std::iter::from_fn(|| next_line(&mut input, &nudging)).filter(|text| !text.trim().is_empty());
        let read = lines
            .map(|text| serde_json::from_str(&text))
            .try_for_each(|message| message.map(|message| drop(heard.send(Event::Heard(message)))));
        let why = if read.is_ok() {
            "the coordinator has gone"
        } else {
            "this is not a coordinator's message; `remote` starts workers by itself"
        };
        let _ = heard.send(Event::Ended(Err(Error::fatal(why))));
    });
    let stop = Stop::default();
    // A launcher may lose what is printed before it attaches, so the coordinator speaks first.
    match next_event(&inbox, Duration::from_secs(600))? {
        Event::Ended(result) => return result,
        Event::Heard(_) => uplink.send(&hello(), None)?,
    }
    loop {
        match next_event(&inbox, WORKER_PATIENCE)? {
            Event::Ended(result) => return result,
            Event::Heard(ToWorker::Assign(assignment)) => {
                let (registry, uplink, stop, events) = (registry.clone(), uplink.clone(), stop.clone(), events.clone());
                std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
                    let failure = guard(|| work(*assignment, &registry, &uplink, &stop)).err();
                    events
                        .send(Event::Ended(uplink.send(&FromWorker::Bye(failure.map(|error| error.to_string())), None)))
                })?;
            }
            Event::Heard(ToWorker::Answer(answer)) => {
                drop(uplink.waiting.lock().pop_front().map(|waiter| waiter.send(answer)))
            }
            Event::Heard(ToWorker::Stop { timeout: Some(timeout), .. }) => stop.time_out(timeout),
            Event::Heard(ToWorker::Stop { at_once: true, .. }) => stop.request_at_once(),
            Event::Heard(ToWorker::Stop { .. }) => stop.request(),
            Event::Heard(ToWorker::Hello { .. } | ToWorker::Ping) => {}
        }
    }
}

fn next_line(input: &mut impl BufRead, uplink: &Uplink) -> Option<String> {
    let arrived = input.fill_buf().ok().filter(|arrived| !arrived.is_empty())?;
    if !arrived.contains(&b'\n') {
        let mut output = uplink.output.lock();
        output.write_all(NUDGE).and_then(|()| output.flush()).ok()?;
    }
    input.lines().next()?.ok()
}

fn next_event(inbox: &Receiver<Event>, patience: Duration) -> Result<Event> {
    inbox
        .recv_timeout(patience)
        .map_err(|_| Error::fatal(format_args!("the coordinator has been silent for {patience:?}")))
}

fn hello() -> FromWorker<&'static Request> {
    let variable = |name| std::env::var(name).ok();
    let node =
        variable("SLURMD_NODENAME").unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
    FromWorker::Hello {
        version: VERSION.into(),
        node,
        slurm_step: variable("SLURM_JOB_ID").zip(variable("SLURM_STEP_ID")),
    }
}

fn work(assignment: Assignment, registry: &Registry, uplink: &Arc<Uplink>, stop: &Stop) -> Result<()> {
    let Assignment { source, file, facts, state, attempt, partitions, env, record, prior } = assignment;
    let job = Arc::new(Job::parse(source, &file, registry)?);
    if !job.folder().is_dir() {
        return Err(
            Error::fatal(format_args!("{} is not there", job.folder().display())).hint("nodes need the same paths")
        );
    }
    let element = job
        .outline
        .all_elements()
        .find(|element| element.id == record.element())
        .ok_or_else(|| Error::fatal("no such step"))?;
    let run = Arc::new(Run {
        job: job.clone(),
        facts,
        state: state.into(),
        journal: uplink.clone(),
        supervisor: Arc::default(),
        connections: Arc::default(),
        listeners: registry.listeners.clone(),
        logs: Default::default(),
        waits: Default::default(),
        attempt,
        abort: Stop::default(),
        host: None,
    });
    let place = partitions
        .into_iter()
        .fold(Place::top(&run, env), |place, (partition, name)| place.inside_as(&partition, name));
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            let mut pinged = Instant::now();
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                run.store_news();
                if pinged.elapsed() > PING_EVERY && uplink.send(&FromWorker::Ping, None).is_ok() {
                    pinged = Instant::now();
                }
            }
        });
        let _working = working;
        partition::work_on(&Attempt::adopt(&place, record, prior), element, stop);
    });
    Ok(())
}

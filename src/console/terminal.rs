//! Takes over the terminal, reports its input, lends it out, and gives it back on every way out.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use crossterm::{
    cursor::Show,
    event::{self, DisableBracketedPaste, EnableBracketedPaste, KeyEventKind},
    execute,
    style::Print,
    terminal::{Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};
use rustix::process::{Signal, getpgrp, getsid, kill_current_process_group};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP},
    iterator::Signals,
};

use super::event::Event;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Clicks and the wheel. crossterm's own command would also have every movement reported.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

pub(super) struct Screen {
    /// ratatui's own `Drop` prints when it can't show the cursor, which panics once the terminal is gone.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    read_on: Sender<()>,
    is_interrupted: Arc<AtomicBool>,
}

impl Screen {
    pub fn enter(events: Sender<Event>) -> io::Result<Self> {
        let is_interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGQUIT] {
            signal_hook::flag::register(signal, is_interrupted.clone())?;
        }
        let signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP])?;
        let (on_signal, on_panic, report) = (events.clone(), events.clone(), std::panic::take_hook());
        std::thread::spawn(move || report_signals(signals, &on_signal));
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
            let _ = on_panic.send(Event::Panicked);
        }));

        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let (read_on, may_read) = mpsc::channel();
        let screen = Self { terminal: ManuallyDrop::new(Terminal::new(backend)?), read_on, is_interrupted };
        take()?;
        // crossterm starts to listen for resizes at its first poll, which must come before the first frame.
        event::poll(Duration::ZERO)?;
        std::thread::spawn(move || report_input(&events, &may_read));
        Ok(screen)
    }

    /// A terminal that hangs up sends no signal to a process outside its foreground.
    pub fn is_lost(&self) -> bool {
        !io::stdin().is_terminal()
    }

    /// False if the signal came while the terminal was lent out, and so was meant for another program.
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::SeqCst)
    }

    /// The answer to `Event::EndOfInput`.
    pub fn read_on(&self) {
        let _ = self.read_on.send(());
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if IS_TAKEN.load(Ordering::SeqCst) { self.terminal.draw(render).map(drop) } else { Ok(()) }
    }

    /// Gives the terminal back for as long as `borrower` runs. In answer to a key, nothing else reads it meanwhile.
    pub fn lend<T>(&mut self, borrower: impl FnOnce() -> T) -> io::Result<T> {
        give_back();
        let outcome = borrower();
        self.is_interrupted.store(false, Ordering::SeqCst);
        // This forgets the last frame, so that the next is drawn whole.
        self.terminal.swap_buffers();
        take().map(|()| outcome)
    }

    /// Returns once the shell has brought the console back. False if there is no such shell.
    pub fn suspend(&mut self) -> io::Result<bool> {
        if has_job_control() {
            // The whole group stops, as with the terminal's own Ctrl-Z: the shell may be waiting for a wrapper.
            self.lend(|| kill_current_process_group(Signal::STOP))??;
        }
        Ok(has_job_control())
    }

    /// Asks the terminal to put the text on the clipboard, which also works over SSH.
    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), Print(format!("\x1b]52;c;{}\x07", BASE64.encode(text))))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::SeqCst);
    // With bracketed paste, text that is pasted by mistake can't act as keys.
    execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste, Print(MOUSE_ON))
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, Show);
        let _ = disable_raw_mode();
    }
}

/// A shell that can bring a command back gives it a process group of its own.
fn has_job_control() -> bool {
    getsid(None).is_ok_and(|session| session != getpgrp())
}

fn report_signals(mut signals: Signals, events: &Sender<Event>) -> Option<()> {
    signals.forever().try_for_each(|signal| match signal {
        SIGTSTP if IS_TAKEN.load(Ordering::SeqCst) => events.send(Event::Suspend).ok(),
        // The editor is being suspended, and the shell waits for the console to stop too.
        SIGTSTP if has_job_control() => signal_hook::low_level::raise(SIGSTOP).ok(),
        SIGTSTP => Some(()),
        SIGINT | SIGQUIT => events.send(Event::Interrupt).ok(),
        _ => events.send(Event::Quit).ok(),
    })
}

/// Rests while the loop deals with what has been typed, so that it can't take keys from an editor.
fn report_input(events: &Sender<Event>, may_read: &Receiver<()>) -> Option<()> {
    loop {
        let mut typed = vec![next_input()];
        while !matches!(typed.last(), Some(Event::Quit)) && event::poll(Duration::ZERO).unwrap_or(false) {
            typed.push(next_input());
        }
        typed.into_iter().chain([Event::EndOfInput]).try_for_each(|event| events.send(event).ok())?;
        may_read.recv().ok()?;
    }
}

fn next_input() -> Event {
    match event::read() {
        Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => Event::Key(key),
        Ok(event::Event::Mouse(mouse)) => Event::Mouse(mouse),
        Ok(event::Event::Paste(text)) => Event::Paste(text),
        Ok(event::Event::Resize(..)) => Event::Resize,
        Ok(_) => Event::Tick,
        Err(_) => Event::Quit,
    }
}

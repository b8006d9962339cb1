//! Takes over the terminal, reports its input, and gives it back on every way out.

use std::{
    io::{self, BufWriter, IsTerminal, Stdout},
    mem::ManuallyDrop,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::Sender,
    },
};

use crossterm::{
    cursor::Show,
    event::{self, DisableBracketedPaste, EnableBracketedPaste, KeyEventKind},
    execute,
    terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};

use super::event::Event;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// ratatui's own `Drop` prints when it can't show the cursor, which panics once the terminal is gone.
pub(super) struct Screen(ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Screen {
    pub fn enter(events: Sender<Event>) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let (on_signal, on_panic, report) = (events.clone(), events.clone(), std::panic::take_hook());
        std::thread::spawn(move || signals.forever().try_for_each(|_| on_signal.send(Event::Quit).ok()));
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            let _ = on_panic.send(Event::Panicked);
        }));

        let backend = CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        let screen = Self(ManuallyDrop::new(Terminal::new(backend)?));
        enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        // With bracketed paste, text that is pasted by mistake can't act as keys.
        execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        // crossterm starts to listen for resizes at its first poll, which must come before the first frame.
        event::poll(std::time::Duration::ZERO)?;
        std::thread::spawn(move || while events.send(next_input()).is_ok() {});
        Ok(screen)
    }

    /// A terminal that hangs up sends no signal to a process outside its foreground.
    pub fn is_lost(&self) -> bool {
        !io::stdin().is_terminal()
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if IS_TAKEN.load(Ordering::SeqCst) { self.0.draw(render).map(drop) } else { Ok(()) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(io::stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
        let _ = disable_raw_mode();
    }
}

fn next_input() -> Event {
    match event::read() {
        Ok(event::Event::Key(key)) if key.kind != KeyEventKind::Release => Event::Key(key),
        Ok(event::Event::Paste(text)) => Event::Paste(text),
        Ok(event::Event::Resize(..)) => Event::Resize,
        Ok(_) => Event::Tick,
        Err(_) => Event::Quit,
    }
}

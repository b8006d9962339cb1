//! Drives the console in a pseudo-terminal, and times what appears on its screen.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::{Result, cpu, interrupt, product};

const SIZE: PtySize = PtySize { rows: 36, cols: 120, pixel_width: 0, pixel_height: 0 };
const PATIENCE: Duration = Duration::from_secs(300);

/// A console, which is ended when this is dropped.
pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    _terminal: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    parser: vt100::Parser,
    /// When it was started, or a key was last pressed.
    since: Instant,
}

impl Console {
    /// Opens it on `target`, with the repository in `folder`.
    pub fn open(folder: &Path, target: &Path) -> Result<Self> {
        let product = product::CURRENT.command(folder);
        let mut command = CommandBuilder::new(product.get_program());
        product.get_envs().for_each(|(name, value)| command.env(name, value.unwrap_or_default()));
        command.cwd(folder);
        command.arg(target);

        let pair = native_pty_system().openpty(SIZE)?;
        let (mut screen, (sender, output)) = (pair.master.try_clone_reader()?, mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                let _ = sender.send(bytes[..count].to_vec());
            }
        });
        let (keyboard, parser) =
            (pair.master.take_writer()?, vt100::Parser::new(SIZE.rows.try_into()?, SIZE.cols.try_into()?, 0));
        let since = Instant::now();
        Ok(Self { child: pair.slave.spawn_command(command)?, _terminal: pair.master, keyboard, output, parser, since })
    }

    /// Types, and starts the clock again.
    pub fn press(&mut self, keys: &str) -> Result<&mut Self> {
        self.since = Instant::now();
        self.keyboard.write_all(keys.as_bytes())?;
        Ok(self)
    }

    /// Types as soon as the console is on the screen, and leaves the clock running.
    pub fn type_ahead(&mut self, keys: &str) -> Result<&mut Self> {
        self.shows("batch-tui")?;
        self.keyboard.write_all(keys.as_bytes())?;
        Ok(self)
    }

    /// Waits until the screen has `text`, and gives the milliseconds since the start or the last key.
    pub fn shows(&mut self, text: &str) -> Result<f64> {
        while !self.parser.screen().contents().contains(text) {
            interrupt::check()?;
            match self.output.recv_timeout(Duration::from_secs(1)) {
                Ok(bytes) => self.parser.process(&bytes),
                Err(RecvTimeoutError::Timeout) if self.since.elapsed() < PATIENCE => {}
                Err(_) => return Err(format!("no {text:?} on the screen:\n{}", self.parser.screen().contents()).into()),
            }
        }
        Ok(self.since.elapsed().as_secs_f64() * 1000.0)
    }

    /// The percentage of one core that it uses while it is left alone for `time`.
    pub fn cpu_over(&self, time: Duration) -> Result<f64> {
        cpu::percent_over(self.child.process_id().ok_or("no process id")?, time)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Marks a window in which a crash must lose nothing. With the tests' `crash-points` feature,
/// `BATCH_TUI_CRASH_AT=NAME:N` kills the process the Nth time it gets here; without it this is nothing.
#[inline]
pub(crate) fn crash_point(_name: &str) {
    #[cfg(feature = "crash-points")]
    {
        use std::sync::atomic::{AtomicU32, Ordering};
        static PASSED: AtomicU32 = AtomicU32::new(0);
        let wanted = std::env::var("BATCH_TUI_CRASH_AT").unwrap_or_default();
        if let Some((name, count)) = wanted.split_once(':')
            && name == _name
            && count.parse() == Ok(PASSED.fetch_add(1, Ordering::SeqCst) + 1)
        {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

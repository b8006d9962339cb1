//! The `batch-tui` command, with the built-in components.

fn main() -> std::process::ExitCode {
    batch_tui::main(batch_tui::Registry::new())
}

//! stderr: messages, and a progress bar on a terminal or a plain line now and then elsewhere.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use rustix::fs::{FileType, Stat, fstat};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use crate::context::Progress;
use crate::parallel::lock;
use crate::text::counted;

const REDRAW: Duration = Duration::from_millis(150);
const PLAIN_LINE: Duration = Duration::from_secs(30);

pub struct Console {
    quiet: bool,
    display: ProgressDisplay,
    /// Guards the current stage and its bar. It is held while a line is written, so that no redraw tears the
    /// line.
    stage: Mutex<Option<Stage>>,
    /// The bytes done in this stage, and the inputs skipped in all stages.
    done: AtomicU64,
    skipped: AtomicU64,
    /// Starts the thread that shows progress, which short commands never need.
    ticker: Once,
    this: Weak<Self>,
}

/// How progress is shown.
#[derive(Clone, Copy, PartialEq)]
enum ProgressDisplay {
    Never,
    AsBar,
    AsLines,
}

struct Stage {
    name: &'static str,
    total: Option<u64>,
    bar: Option<ProgressBar>,
    started: Instant,
}

impl Console {
    pub fn new(quiet: bool, prints_data: bool) -> Arc<Self> {
        let display = if quiet {
            ProgressDisplay::Never
        } else if !io::stderr().is_terminal() {
            ProgressDisplay::AsLines
        } else if prints_data && stdout_may_reach_terminal() {
            ProgressDisplay::Never // A bar would tear the data.
        } else {
            ProgressDisplay::AsBar
        };
        Arc::new_cyclic(|this| Self {
            quiet,
            display,
            stage: Mutex::new(None),
            done: 0.into(),
            skipped: 0.into(),
            ticker: Once::new(),
            this: this.clone(),
        })
    }

    /// Writes a line, whatever `--quiet` says. A closed stderr is no reason to stop.
    pub fn say(&self, line: &str) {
        let write = || {
            let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
        };
        match lock(&self.stage).as_ref().and_then(|stage| stage.bar.as_ref()) {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Writes a line unless `--quiet` is given.
    pub fn note_lazily(&self, line: impl FnOnce() -> String) {
        if !self.quiet {
            self.say(&line());
        }
    }

    /// Takes the bar away.
    pub fn clear(&self) {
        if let Some(Stage { bar: Some(bar), .. }) = lock(&self.stage).take() {
            bar.finish_and_clear();
        }
    }

    /// Makes Ctrl-C say how to carry on and then end the process at once, which leaves the store whole.
    pub fn explain_interruptions(self: &Arc<Self>) -> io::Result<()> {
        // With SIGXFSZ caught, a write past `ulimit -f` is an error that can be reported.
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
        let console = self.clone();
        std::thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
                console.clear();
                console.say("interrupted; the store is whole. Run the same command again to carry on.");
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        })?;
        Ok(())
    }

    fn start_ticking(&self) {
        let pause = match self.display {
            ProgressDisplay::Never => return,
            ProgressDisplay::AsBar => REDRAW,
            ProgressDisplay::AsLines => PLAIN_LINE,
        };
        let console = self.this.clone();
        // If the thread cannot be started, the work goes on without a display of progress.
        let _ = std::thread::Builder::new().spawn(move || {
            loop {
                std::thread::sleep(pause);
                let Some(console) = console.upgrade() else { return };
                console.tick();
            }
        });
    }

    fn tick(&self) {
        let mut stage = lock(&self.stage);
        let Some(stage) = stage.as_mut() else { return };
        let done = self.done.load(Relaxed).min(stage.total.unwrap_or(u64::MAX));
        let skipped = match self.skipped.load(Relaxed) {
            0 => String::new(),
            count => format!(", {} skipped", counted(count, "input")),
        };
        if self.display == ProgressDisplay::AsLines {
            let total = stage.total.map_or(String::new(), |total| format!(" of {}", HumanBytes(total)));
            let amount = if done == 0 { String::new() } else { format!(": {}{total}", HumanBytes(done)) };
            let _ = writeln!(io::stderr(), "{}{amount}{skipped}", stage.name);
            return;
        }
        let bar = stage.bar.get_or_insert_with(|| {
            ProgressBar::no_length().with_prefix(stage.name).with_elapsed(stage.started.elapsed())
        });
        let width = rustix::termios::tcgetwinsize(io::stderr()).map_or(80, |size| size.ws_col);
        let template = match (stage.total, width) {
            (None, _) if done == 0 => "{prefix} {elapsed}",
            (None, 1..60) => "{prefix} {bytes}",
            (None, _) => "{prefix} {bytes}, {bytes_per_sec}{msg}",
            (_, 1..50) => "{prefix} {percent}% {wide_bar}",
            (_, 50..80) => "{prefix} {wide_bar} {percent}%, {eta} left{msg}",
            (_, 80..110) => "{prefix} {wide_bar} {bytes}, {bytes_per_sec}, {eta} left{msg}",
            _ => "{prefix} {wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left{msg}",
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            bar.set_style(style);
        }
        bar.update(|state| {
            state.set_len(stage.total.unwrap_or(0));
            state.set_pos(done);
        });
        bar.set_message(skipped);
    }
}

/// Whether stdout is a terminal, or a pipe whose other end may print to one.
fn stdout_may_reach_terminal() -> bool {
    let is_no_pipe = |stat: Stat| FileType::from_raw_mode(stat.st_mode) != FileType::Fifo;
    io::stdout().is_terminal() || !fstat(io::stdout()).is_ok_and(is_no_pipe)
}

impl Progress for Console {
    fn stage(&self, name: &'static str, total: Option<u64>) {
        self.clear();
        self.done.store(0, Relaxed);
        *lock(&self.stage) = Some(Stage { name, total, bar: None, started: Instant::now() });
        self.ticker.call_once(|| self.start_ticking());
    }

    fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    fn skipped(&self) {
        self.skipped.fetch_add(1, Relaxed);
    }

    fn note(&self, text: &str) {
        self.note_lazily(|| format!("note: {text}"));
    }

    fn warn(&self, text: &str) {
        self.say(&format!("warning: {text}"));
    }
}

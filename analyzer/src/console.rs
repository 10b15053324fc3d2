//! What goes to standard error: warnings, errors and the progress bar.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::names::printable;

/// Work that is done sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) fn say(message: impl Display) {
    // With standard error closed there is nobody to tell.
    let _ = writeln!(
        io::stderr(),
        "ganalyze: {}",
        printable(&message.to_string())
    );
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Counts the bytes of traces that have been read. It is drawn on a terminal only.
pub(crate) struct Progress {
    bar: ProgressBar,
    appear: Once,
}

impl Progress {
    pub(crate) fn new(bytes: u64) -> Self {
        let style = ProgressStyle::with_template("reading {bar:40} {percent:>3}%, {eta} left")
            .expect("the template is well formed");
        let bar = ProgressBar::with_draw_target(Some(bytes), ProgressDrawTarget::hidden());
        Self {
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            appear: Once::new(),
        }
    }

    pub(crate) fn advance(&self, bytes: u64) {
        if self.bar.elapsed() > PATIENCE {
            self.appear
                .call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.bar.inc(bytes);
    }

    /// Takes the bar away for good, before something else is printed.
    pub(crate) fn hide(&self) {
        self.appear.call_once(|| {});
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
    }
}

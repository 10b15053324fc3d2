//! What goes to standard error: warnings, errors and the progress bar.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{LazyLock, Once};
use std::time::Duration;

use gprec_analysis::base::printable;
use gprec_analysis::input::Inputs;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// The exit status that goes with an error.
pub(crate) const BAD_INPUT: u8 = 2;

/// Work that is done sooner than this shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);

/// The bar counts the bytes of traces that have been read. It is drawn on a terminal only.
static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("reading {bar:40} {percent:>3}%, {eta} left");
    ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden())
        .with_style(style.expect("the template is well formed"))
});
static SHOW_BAR: Once = Once::new();

pub(crate) fn say(message: impl Display) {
    let message = printable(&message.to_string());
    // With standard error closed there is nobody to tell.
    let _ = BAR.suspend(|| writeln!(io::stderr(), "ganalyze: {message}"));
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Lets the bar follow the reading of these traces.
pub(crate) fn show_progress(inputs: &mut Inputs) {
    BAR.inc_length(inputs.file_bytes());
    inputs.on_progress = |bytes| {
        if BAR.elapsed() > BAR_DELAY {
            SHOW_BAR.call_once(|| BAR.set_draw_target(ProgressDrawTarget::stderr()));
        }
        BAR.inc(bytes);
    };
}

/// Takes the bar away for good, so that it is not drawn over a result.
pub(crate) fn hide_progress() {
    SHOW_BAR.call_once(|| {});
    BAR.finish_and_clear();
    BAR.set_draw_target(ProgressDrawTarget::hidden());
}

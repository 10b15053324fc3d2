//! Where each release of CPython keeps what we read, on x86-64.
//!
//! The numbers are `offsetof` the fields named here, in each release's `Include/cpython` and
//! `Include/internal` headers.

use crate::lines::LineFormat;

/// A release of CPython 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub minor: u8,
    pub is_free_threaded: bool,
}

impl Version {
    /// Parses what `Py_GetVersion` returns, such as `3.14.0 free-threading build (main, ...)`.
    /// Alphas and betas give `None`, because their structures still change.
    pub fn parse(text: &str) -> Option<Self> {
        let (minor, patch) = text
            .split(' ')
            .next()?
            .strip_prefix("3.")?
            .split_once('.')?;
        (!patch.contains(['a', 'b'])).then_some(Self {
            minor: minor.parse().ok()?,
            is_free_threaded: text.contains("free-threading"),
        })
    }
}

/// How a thread's frames are linked, and how they are tied to the C stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linkage {
    /// 3.9. Each frame is an object, and has a C call of the evaluation loop to itself.
    Objects,
    /// 3.10. Each of those calls also has a `CFrame` on the C stack.
    ObjectsWithCFrames,
    /// 3.11. One call of the loop runs many frames, of which the outermost has `is_entry` set.
    EntryFlags,
    /// From 3.12, each call of the loop links a frame of its own, which lies on the C stack.
    EntryFrames,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub(crate) linkage: Linkage,
    pub(crate) line_format: LineFormat,
    /// `PyThreadState`: `thread_id`, and `cframe`.
    pub(crate) thread_id: usize,
    pub(crate) c_frame: Option<usize>,
    /// The innermost frame, in the thread state or (3.11 and 3.12) in its `cframe`.
    pub(crate) top_frame: usize,
    pub(crate) top_frame_is_in_c_frame: bool,
    /// `CFrame`: `previous`.
    pub(crate) previous_c_frame: usize,
    /// `PyFrameObject` or `_PyInterpreterFrame`.
    pub(crate) previous: usize,
    pub(crate) code: usize,
    pub(crate) position: usize,
    pub(crate) owner: usize,
    /// Free-threaded 3.14 gives each thread a copy of the bytecode. These are the frame's
    /// `tlbc_index` and the code's `co_tlbc`.
    pub(crate) copies: Option<(usize, usize)>,
    /// The bytes by which an object's header is longer than in a build with the GIL. All the
    /// offsets below are those of such a build, and move by this much.
    pub(crate) header: usize,
    /// `PyCodeObject`. The name is `co_qualname` where there is one.
    pub(crate) file: usize,
    pub(crate) name: usize,
    pub(crate) first_line: usize,
    pub(crate) line_table: usize,
    pub(crate) bytecode: usize,
    pub(crate) first_traceable: usize,
    pub(crate) code_version: Option<usize>,
    /// A string's text follows `PyASCIIObject`, or else `PyCompactUnicodeObject`.
    pub(crate) ascii_text: usize,
    pub(crate) other_text: usize,
    /// The lowest bit of `kind` in a string's `state`.
    pub(crate) kind_bit: u32,
}

const V3_9: Layout = Layout {
    linkage: Linkage::Objects,
    line_format: LineFormat::Steps,
    thread_id: 176,
    c_frame: None,
    top_frame: 24,
    top_frame_is_in_c_frame: false,
    previous_c_frame: 0,
    previous: 24,
    code: 32,
    position: 104,
    owner: 0,
    copies: None,
    header: 0,
    file: 104,
    name: 112,
    first_line: 40,
    line_table: 120,
    bytecode: 0,
    first_traceable: 0,
    code_version: None,
    ascii_text: 48,
    other_text: 72,
    kind_bit: 2,
};

const V3_10: Layout = Layout {
    linkage: Linkage::ObjectsWithCFrames,
    line_format: LineFormat::Ranges,
    c_frame: Some(48),
    previous_c_frame: 8,
    position: 96,
    ..V3_9
};

const V3_11: Layout = Layout {
    linkage: Linkage::EntryFlags,
    line_format: LineFormat::Locations,
    thread_id: 152,
    c_frame: Some(56),
    top_frame: 8,
    top_frame_is_in_c_frame: true,
    previous_c_frame: 16,
    previous: 48,
    position: 56,
    owner: 69,
    file: 112,
    name: 128,
    first_line: 72,
    line_table: 136,
    bytecode: 184,
    first_traceable: 168,
    ..V3_10
};

const V3_12: Layout = Layout {
    linkage: Linkage::EntryFrames,
    thread_id: 136,
    top_frame: 0,
    previous: 8,
    code: 0,
    owner: 70,
    first_line: 68,
    bytecode: 192,
    first_traceable: 176,
    code_version: Some(92),
    ascii_text: 40,
    other_text: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    thread_id: 152,
    c_frame: None,
    top_frame: 72,
    top_frame_is_in_c_frame: false,
    bytecode: 200,
    first_traceable: 184,
    ..V3_12
};

const V3_13_FREE_THREADED: Layout = Layout {
    header: 16,
    ..V3_13
};

const V3_14: Layout = Layout {
    owner: 74,
    bytecode: 208,
    first_traceable: 192,
    ..V3_13
};

const V3_14_FREE_THREADED: Layout = Layout {
    owner: 78,
    copies: Some((72, 208)),
    header: 16,
    bytecode: 216,
    kind_bit: 8,
    ..V3_14
};

impl Layout {
    /// Returns `None` for a release that we do not know.
    pub fn of(version: Version) -> Option<&'static Self> {
        Some(match (version.minor, version.is_free_threaded) {
            (9, false) => &V3_9,
            (10, false) => &V3_10,
            (11, false) => &V3_11,
            (12, false) => &V3_12,
            (13, false) => &V3_13,
            (13, true) => &V3_13_FREE_THREADED,
            (14, false) => &V3_14,
            (14, true) => &V3_14_FREE_THREADED,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_final_releases_that_we_know_have_a_layout() {
        let cases = [
            ("3.9.23 | packaged by conda-forge | (main) \n[GCC]", true),
            ("3.12.3+ (heads/3.12)", true),
            ("3.14.0rc2 (main)", true),
            ("3.13.1 experimental free-threading build (main)", true),
            ("3.14.0a7 (main)", false),
            ("3.14.0b1 (main)", false),
            ("3.8.20 (default)", false),
            ("3.15.0 (main)", false),
            ("2.7.18 (default)", false),
            ("", false),
        ];
        for (text, is_known) in cases {
            let layout = Version::parse(text).and_then(Layout::of);
            assert_eq!(layout.is_some(), is_known, "{text}");
        }
    }
}

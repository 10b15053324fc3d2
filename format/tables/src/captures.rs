//! When another tool's profiler was on.

crate::table! {
    /// One of several captures of an imported process. Nothing is known of the time between them.
    CaptureWindow in "captures" {
        start_ns: u64 as Time,
        end_ns: u64 as Time,
    }
}

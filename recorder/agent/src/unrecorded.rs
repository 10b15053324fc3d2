//! Explains an empty trace: the program used a GPU through an API that we do not record.

use crate::libraries::Library;
use crate::process;

/// The start of a library's file name, and what to tell its user.
const APIS: [(&str, &str); 1] = [(
    "libamdhip64",
    "it uses HIP, which gprec does not record; record it with rocprofv3, and read the result with `ganalyze import`",
)];

/// Call as the process exits.
pub(crate) fn report() {
    if process::has_used_a_gpu() {
        return;
    }
    let loaded = Library::all();
    for (prefix, message) in APIS {
        if loaded
            .iter()
            .any(|library| library.file_name_starts_with(prefix))
        {
            process::explain_absence("api-not-recorded", message.into(), false);
        }
    }
}

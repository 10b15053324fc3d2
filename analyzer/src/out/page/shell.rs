//! The page around its data: one style sheet, one script, and a policy that allows nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};

const STYLE: &str = concat!(
    include_str!("assets/page.css"),
    include_str!("assets/tables.css"),
    include_str!("assets/figures.css"),
    include_str!("assets/charts.css"),
);

/// The files share one scope, and the last one starts the page.
const SCRIPT: &str = concat!(
    include_str!("assets/dom.js"),
    include_str!("assets/units.js"),
    include_str!("assets/data.js"),
    include_str!("assets/theme.js"),
    include_str!("assets/tip.js"),
    include_str!("assets/links.js"),
    include_str!("assets/histogram.js"),
    include_str!("assets/stalls.js"),
    include_str!("assets/search.js"),
    include_str!("assets/table.js"),
    include_str!("assets/parts.js"),
    include_str!("assets/verdict.js"),
    include_str!("assets/viewport.js"),
    include_str!("assets/tiles.js"),
    include_str!("assets/tracks.js"),
    include_str!("assets/gauges.js"),
    include_str!("assets/paint.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/steps.js"),
    include_str!("assets/comparison.js"),
    include_str!("assets/ranks.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/selection.js"),
    include_str!("assets/perfetto.js"),
    include_str!("assets/page.js"),
);

/// `data` is JSON without a `<`. Only a page that is served may fetch, and only from its server.
pub(super) fn wrap(data: &str, is_served: bool) -> String {
    let digest = |text: &str| BASE64_STANDARD.encode(hmac_sha256::Hash::hash(text.as_bytes()));
    let policy = format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; img-src data:; \
         connect-src '{}'; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
        digest(SCRIPT),
        digest(STYLE),
        if is_served { "self" } else { "none" },
    );
    format!(
        include_str!("assets/page.html"),
        policy = policy,
        style = STYLE,
        data = data,
        script = SCRIPT,
    )
}

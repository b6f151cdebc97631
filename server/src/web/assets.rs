//! The style sheet, icons, fonts and browser bundle, embedded in the binary.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use axum::{Router, http::header, routing::get};

const STYLE: &str = concat!(
    include_str!("../../../style/theme.css"),
    include_str!("../../../style/layout.css"),
    include_str!("../../../style/widgets.css"),
    include_str!("../../../style/forms.css"),
    include_str!("../../../style/charts.css"),
    include_str!("../../../style/history.css"),
    include_str!("../../../style/rows.css"),
    include_str!("../../../style/storage.css"),
);
/// Empty if the build had no wasm target.
const WASM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/lakeward_bg.wasm"));

/// Name, media type and content.
static ASSETS: [(&str, &str, &[u8]); 10] = [
    ("lakeward.css", "text/css; charset=utf-8", STYLE.as_bytes()),
    ("lakeward.js", "text/javascript", include_bytes!(concat!(env!("OUT_DIR"), "/lakeward.js"))),
    ("start.js", "text/javascript", include_bytes!("../../../public/start.js")),
    ("lakeward_bg.wasm", "application/wasm", WASM),
    ("favicon.svg", "image/svg+xml", include_bytes!("../../../public/favicon.svg")),
    ("logo.svg", "image/svg+xml", include_bytes!("../../../public/logo.svg")),
    ("inter.woff2", "font/woff2", include_bytes!("../../../public/fonts/inter.woff2")),
    ("inter-LICENSE.txt", "text/plain", include_bytes!("../../../public/fonts/inter-LICENSE.txt")),
    ("jetbrains-mono.woff2", "font/woff2", include_bytes!("../../../public/fonts/jetbrains-mono.woff2")),
    ("jetbrains-mono-LICENSE.txt", "text/plain", include_bytes!("../../../public/fonts/jetbrains-mono-LICENSE.txt")),
];

pub(super) fn has_islands() -> bool {
    !WASM.is_empty()
}

/// Like `assets/3f2a…`. The name changes with the content, so browsers may keep the files for good.
pub(super) fn folder() -> &'static str {
    static FOLDER: LazyLock<String> = LazyLock::new(|| {
        let mut hasher = DefaultHasher::new();
        ASSETS.hash(&mut hasher);
        format!("assets/{:016x}", hasher.finish())
    });
    &FOLDER
}

pub(super) fn router() -> Router {
    ASSETS.into_iter().fold(Router::new(), |router, (name, media_type, content)| {
        let headers =
            [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")];
        router.route(&format!("/{}/{name}", folder()), get(move || std::future::ready((headers, content))))
    })
}

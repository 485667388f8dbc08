//! The files of the page, which are compiled into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// (path, media type, content)
const FILES: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/app.js", SCRIPT, include_str!("../page/app.js")),
    ("/charts.js", SCRIPT, include_str!("../page/charts.js")),
    ("/common.js", SCRIPT, include_str!("../page/common.js")),
    ("/heatmap.js", SCRIPT, include_str!("../page/heatmap.js")),
];

pub fn has(path: &str) -> bool {
    FILES.iter().any(|file| file.0 == path)
}

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, content)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        router.route(path, get(move || async move { (headers, content) }))
    })
}

//! The files of the page, which are compiled into the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Only lit-html may make markup, and it does so only from the templates in the scripts.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types lit-html";

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[("/", include_str!("../page/index.html")), $((concat!("/", $name), include_str!(concat!("../page/", $name)))),*]
    };
}

/// (path, content)
const FILES: &[(&str, &str)] = files![
    "icon.svg",
    "style.css",
    "address.js",
    "app.js",
    "format.js",
    "model.js",
    "scale.js",
    "screen.js",
    "server.js",
    "vendor/LICENSE",
    "vendor/lit-html.js",
    "views/charts.js",
    "views/controls.js",
    "views/first-steps.js",
    "views/grid.js",
    "views/ids.js",
    "views/incidents.js",
    "views/map.js",
    "views/pair.js",
    "views/place.js",
    "views/plan.js",
    "views/pointing.js",
    "views/ranking.js",
    "views/sign-in.js",
];

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("/") => "text/html; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    }
}

pub fn has(path: &str) -> bool {
    FILES.iter().any(|file| file.0 == path)
}

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, content)| {
        let headers = [(header::CONTENT_TYPE, media_type(path)), (header::CONTENT_SECURITY_POLICY, POLICY)];
        router.route(path, get(move || async move { (headers, content) }))
    })
}

//! The report as one page that loads nothing.

use std::ops::Range;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::grid::{Grid, Origin};
use super::{Listing, Panel, Report};

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 1120px; margin: 2em auto; padding: 0 1em }
p { max-width: 52em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
nav a { margin-right: 1.2em }
.wide { overflow-x: auto; margin-bottom: 1em }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 2px 10px; text-align: left; vertical-align: top }
thead { border-top: 2px solid #333; border-bottom: 1px solid #333 }
tbody { border-bottom: 2px solid #333 }
.figures td + td, .figures th { white-space: nowrap }
.figures td + td, .figures th + th { text-align: right }
.figures th[colspan] { text-align: center; white-space: normal }
.figures sup { display: inline-block; width: .6em; margin-right: -.6em; line-height: 0 }
.published { color: #666; font-style: italic }
.note { color: #555; font-size: 13px }
.plots { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 1em }
figure { margin: 0 }
figure svg { max-width: 100%; height: auto }
pre { background: #f5f5f5; padding: 1em; overflow-x: auto }
";

fn part(grid: &Grid, columns: Range<usize>) -> Markup {
    html! {
        div.wide { table.figures {
            thead {
                tr { th {} @for (heading, own) in grid.headings(columns.clone()) { th colspan=(own.len()) { (heading) } } }
                tr { th { "model" } @for (_, metric) in grid.columns().take(columns.end).skip(columns.start) { th { (metric.label) } } }
            }
            tbody { @for line in &grid.lines {
                tr.published[line.origin != Origin::Measured] {
                    td { (line.label()) }
                    @for figure in &line.figures[columns.clone()] { @match figure {
                        None => td { "-" },
                        Some(figure) => td title=[figure.p_value.map(|p| format!("p = {p:.4}"))] {
                            @if figure.best { b { (figure.text()) } } @else { (figure.text()) }
                            @if let Some(mark) = figure.mark() { sup { (mark) } }
                        },
                    } }
                }
            } }
        } }
    }
}

fn panel(panel: &Panel) -> Markup {
    html! {
        @for grid in &panel.grids {
            h3 { (grid.caption) }
            @for columns in grid.parts_for_a_screen() { (part(grid, columns)) }
            @for note in &grid.notes { p.note { (note) } }
        }
        // The plotting library escapes the labels.
        div.plots { @for picture in &panel.pictures { figure { (PreEscaped(&picture.svg)) } } }
    }
}

fn listing(listing: &Listing) -> Markup {
    html! {
        @if !listing.rows.is_empty() {
            h2 { (listing.title) }
            div.wide { table {
                thead { tr { @for name in listing.header { th { (name) } } } }
                tbody { @for row in &listing.rows { tr { @for text in row { td { (text) } } } } }
            } }
        }
    }
}

impl Report {
    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    @for remark in &self.remarks { p { (remark) } }
                    nav { @for (index, section) in self.sections.iter().enumerate() {
                        a href={ "#study" (index) } { (section.name) } " "
                    } }
                    @for (index, section) in self.sections.iter().enumerate() {
                        h2 id={ "study" (index) } { (section.name) }
                        @if !section.note.is_empty() { p { (section.note) } }
                        @for own in &section.panels { (panel(own)) }
                    }
                    (listing(&self.failures))
                    @for own in &self.provenance { (listing(own)) }
                    (listing(&self.settings))
                    h2 { "Suite" }
                    pre { (self.suite) }
                }
            }
        };
        page.into_string()
    }
}

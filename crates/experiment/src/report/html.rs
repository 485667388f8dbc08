//! The report as one page that loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::grid::{Grid, Origin};
use super::plot::style;
use super::{KEY, Listing, Panel, Report};

const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 1120px; margin: 2em auto; padding: 0 1em }
p { max-width: 52em }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc }
nav a { margin-right: 1.2em }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 2px 10px; text-align: left; vertical-align: top }
thead { border-top: 2px solid #333; border-bottom: 1px solid #333 }
tbody { border-bottom: 2px solid #333 }
.figures td, .figures th { white-space: nowrap }
.figures td + td, .figures th + th { text-align: right }
.figures th[colspan] { text-align: center; white-space: normal }
.figures sup { display: inline-block; width: .6em; margin-right: -.6em; line-height: 0 }
.published { color: #666; font-style: italic }
.note { color: #555; font-size: 13px }
.plots { display: flex; flex-wrap: wrap; gap: 12px; margin-top: 1em }
figure { margin: 0 }
figure svg { max-width: 100%; height: auto }
figcaption { text-align: center; font-weight: 600 }
.legend { max-width: none }
.legend > span { display: inline-block; margin-right: 1.2em }
";

fn grid(grid: &Grid) -> Markup {
    html! {
        h3 { (grid.caption) }
        div.wide { table.figures {
            thead {
                tr { th {} @for condition in &grid.conditions { th colspan=(grid.metrics.len()) { (grid.heading(condition)) } } }
                tr { th { "model" } @for (_, metric) in grid.columns() { th { (metric.label) } } }
            }
            tbody { @for line in &grid.lines {
                tr.published[line.origin != Origin::Measured] {
                    td { (line.label()) }
                    @for figure in &line.figures { @match figure {
                        None => td { "-" },
                        Some(figure) if figure.best => td { b { (figure.text()) } },
                        Some(figure) => td title=[figure.p_value.map(|p| format!("p = {p:.4}"))] {
                            (figure.text()) @if figure.is_worse() { sup { "†" } }
                        },
                    } }
                }
            } }
        } }
        @for note in &grid.notes { p.note { (note) } }
    }
}

fn panel(panel: &Panel) -> Markup {
    let models = panel.grids[0].lines.iter().filter(|line| line.origin == Origin::Measured);
    html! {
        @for own in &panel.grids { (grid(own)) }
        @if !panel.pictures.is_empty() {
            // The pictures hold numbers and our own words only; the models' labels are in the legend.
            div.plots { @for picture in &panel.pictures {
                figure { figcaption { (picture.caption) } (PreEscaped(&picture.svg)) }
            } }
            p.legend { @for (index, line) in models.enumerate() {
                @let (colour, mark) = style(index);
                span { span style=(format!("color: #{colour:06x}")) { (mark) } " " (line.model) }
            } }
        }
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
                    p.note { (KEY) }
                    nav { @for (index, section) in self.sections.iter().enumerate() {
                        a href={ "#study" (index) } { (section.name) } " "
                    } }
                    @for (index, section) in self.sections.iter().enumerate() {
                        h2 id={ "study" (index) } { (section.name) }
                        p { (section.remarks) }
                        @for own in &section.panels { (panel(own)) }
                    }
                    @for own in &self.listings { (listing(own)) }
                }
            }
        };
        page.into_string()
    }
}

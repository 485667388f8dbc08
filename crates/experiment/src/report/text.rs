//! The tables as Markdown and as columns.

use std::ops::Range;

use qoscast::table::ResultTable;

use super::grid::{Figure, Grid, Origin};
use super::{Listing, Report};
use crate::study::Condition;

pub(super) fn escaped(text: &str, special: impl Fn(char) -> Option<String>) -> String {
    text.chars().map(|c| special(c).unwrap_or_else(|| if c.is_control() { ' ' } else { c }.into())).collect()
}

fn markdown_text(text: &str) -> String {
    escaped(text, |c| "\\`*_[]<>|&~$#".contains(c).then(|| format!("\\{c}")))
}

/// `bold` goes around the best, and `raised` writes a mark of significance.
pub(super) fn cells(
    figures: &[Option<Figure>],
    escape: fn(&str) -> String,
    bold: [&str; 2],
    raised: fn(&str) -> String,
) -> Vec<String> {
    let cell = |figure: &Figure| {
        let [before, after] = if figure.best { bold } else { [""; 2] };
        format!("{before}{}{after}{}", escape(&figure.text()), figure.mark().map(raised).unwrap_or_default())
    };
    figures.iter().map(|figure| figure.as_ref().map_or("-".into(), cell)).collect()
}

impl Grid {
    fn markdown_part(&self, columns: Range<usize>) -> String {
        let mut out = "| model |".to_owned();
        let all = Vec::from_iter(self.columns());
        out.extend(
            all[columns.clone()]
                .iter()
                .map(|(condition, metric)| format!(" {}, {} |", metric.label, self.heading(condition))),
        );
        out += &format!("\n|---|{}\n", "---:|".repeat(columns.len()));
        for line in &self.lines {
            let figures =
                cells(&line.figures[columns.clone()], markdown_text, ["**"; 2], |mark| format!(" {mark}"));
            out += &format!("| {} | {} |\n", markdown_text(&line.label()), figures.join(" | "));
        }
        out + "\n"
    }

    fn markdown(&self) -> String {
        let mut out = format!("### {}\n\n", markdown_text(&self.caption));
        out.extend(self.parts_for_a_screen().into_iter().map(|columns| self.markdown_part(columns)));
        out.extend(self.notes.iter().map(|note| format!("{}\n\n", markdown_text(note))));
        out
    }
}

impl Listing {
    fn markdown(&self) -> String {
        let line = |texts: Vec<String>| format!("| {} |\n", texts.join(" | "));
        let mut out = format!("## {}\n\n", self.title);
        out += &line(self.header.iter().map(|&name| name.into()).collect());
        out += &format!("|{}\n", "---|".repeat(self.header.len()));
        out.extend(self.rows.iter().map(|row| line(row.iter().map(|text| markdown_text(text)).collect())));
        out + "\n"
    }
}

impl Report {
    pub fn markdown(&self) -> String {
        let paragraph =
            |text: &str| if text.is_empty() { String::new() } else { format!("{}\n\n", markdown_text(text)) };
        let mut out = format!("# {}", paragraph(&self.title));
        out.extend(self.remarks.iter().map(|remark| paragraph(remark)));
        for section in &self.sections {
            out += &format!("## {}{}", paragraph(&section.name), paragraph(&section.note));
            out.extend(section.panels.iter().flat_map(|panel| &panel.grids).map(Grid::markdown));
        }
        let listings = [&self.failures].into_iter().chain(&self.provenance);
        out.extend(listings.filter(|listing| !listing.rows.is_empty()).map(Listing::markdown));
        out
    }

    /// Every figure of every table, one a row.
    pub fn table(&self) -> ResultTable {
        let (mut texts, mut figures) = (Vec::new(), Vec::new());
        for section in &self.sections {
            for (panel, grid) in
                section.panels.iter().flat_map(|panel| panel.grids.iter().map(move |grid| (panel, grid)))
            {
                for line in &grid.lines {
                    for ((condition, metric), figure) in grid.columns().zip(&line.figures) {
                        let Some(figure) = figure else { continue };
                        let origin = if line.origin == Origin::Measured { "measured" } else { "published" };
                        let noise = grid.noise.map_or("", |kind| kind.name());
                        texts.push([&section.name, &panel.data, &line.model, origin, metric.key, noise]);
                        figures.push((condition, figure, grid));
                    }
                }
            }
        }
        let mut table = ResultTable::default();
        for (index, name) in ["study", "data", "model", "origin", "metric", "noise"].into_iter().enumerate() {
            table.text(name, texts.iter().map(|row| row[index]).collect());
        }
        let column = |of: fn(&Condition, &Figure) -> Option<f64>| {
            figures
                .iter()
                .map(|(condition, figure, _)| of(condition, figure).map_or(f32::NAN, |x| x as f32))
                .collect()
        };
        table.number("level", column(|condition, _| Some(condition.level())));
        table.number("density", column(|condition, _| condition.holdout.density()));
        table.number("mean", column(|_, figure| Some(figure.mean)));
        table.number("deviation", column(|_, figure| figure.deviation));
        table.number("p_value", column(|_, figure| figure.p_value));
        table.whole("rounds", figures.iter().map(|(_, figure, _)| figure.rounds as i64).collect());
        table.whole("best", figures.iter().map(|(_, figure, _)| figure.best.into()).collect());
        table.text("split", figures.iter().map(|(condition, ..)| condition.holdout.heading()).collect());
        table.text(
            "reference",
            figures.iter().map(|(.., grid)| grid.reference.as_deref().unwrap_or("")).collect(),
        );
        table
    }
}

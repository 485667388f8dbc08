//! The tables as Markdown, LaTeX and columns.

use super::grid::{Figure, Grid, Line, Origin};
use super::{KEY, Report};
use qoscast::table::Table;

fn escaped(text: &str, special: impl Fn(char) -> Option<String>) -> String {
    text.chars().map(|c| special(c).unwrap_or_else(|| if c.is_control() { ' ' } else { c }.into())).collect()
}

fn markdown_text(text: &str) -> String {
    escaped(text, |c| "\\`*_[]<>|&~$#".contains(c).then(|| format!("\\{c}")))
}

fn latex_text(text: &str) -> String {
    escaped(text, |c| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => Some(format!("\\{c}")),
        '\\' => Some(r"\textbackslash{}".into()),
        '~' => Some(r"\textasciitilde{}".into()),
        '^' => Some(r"\textasciicircum{}".into()),
        '<' | '>' | '|' => Some(format!("${c}$")),
        '[' | ']' | '*' => Some(format!("{{{c}}}")),
        '±' => Some(r"$\pm$".into()),
        '×' => Some(r"$\times$".into()),
        'µ' => Some(r"$\mu$".into()),
        _ => None,
    })
}

/// A line's label and figures. `bold` goes around the best, and `worse` after those that are.
fn cells(line: &Line, escape: fn(&str) -> String, bold: [&str; 2], worse: &str) -> Vec<String> {
    let figures = line.figures.iter().map(|figure| match figure {
        None => "-".into(),
        Some(figure) if figure.best => format!("{}{}{}", bold[0], escape(&figure.text()), bold[1]),
        Some(figure) => escape(&figure.text()) + if figure.is_worse() { worse } else { "" },
    });
    std::iter::once(escape(&line.label())).chain(figures).collect()
}

impl Grid {
    fn markdown(&self) -> String {
        let mut out = format!("### {}\n\n| model |", markdown_text(&self.caption));
        out.extend(
            self.columns()
                .map(|(condition, metric)| format!(" {}, {} |", metric.label, self.heading(condition))),
        );
        out += &format!("\n|---|{}\n", "---:|".repeat(self.columns().count()));
        out.extend(
            self.lines
                .iter()
                .map(|line| format!("| {} |\n", cells(line, markdown_text, ["**"; 2], " †").join(" | "))),
        );
        out.extend(self.notes.iter().map(|note| format!("\n{}\n", markdown_text(note))));
        out + "\n"
    }

    fn latex(&self, remarks: &str) -> String {
        let caption = latex_text(&format!("{}. {remarks} {}", self.caption, self.notes.join(" ")));
        let mut out = format!("\\begin{{table*}}\n\\centering\n\\caption{{{}}}\n", caption.trim_end());
        out += &format!("\\begin{{tabular}}{{l{}}}\n\\toprule\n", "r".repeat(self.columns().count()));
        for condition in &self.conditions {
            out += &format!(
                " & \\multicolumn{{{}}}{{c}}{{{}}}",
                self.metrics.len(),
                latex_text(&self.heading(condition))
            );
        }
        out += " \\\\\nmodel";
        out.extend(self.columns().map(|(_, metric)| format!(" & {}", latex_text(metric.label))));
        out += " \\\\\n\\midrule\n";
        out.extend(
            self.lines.iter().map(|line| {
                cells(line, latex_text, [r"\textbf{", "}"], r"$^\dagger$").join(" & ") + " \\\\\n"
            }),
        );
        out + "\\bottomrule\n\\end{tabular}\n\\end{table*}\n\n"
    }
}

impl Report {
    pub fn markdown(&self) -> String {
        let mut out = format!("# {}\n\n", markdown_text(&self.title));
        out.extend(self.remarks.iter().map(|remark| format!("{}\n\n", markdown_text(remark))));
        out += &format!("{KEY}\n\n");
        for section in &self.sections {
            out += &format!("## {}\n\n{}\n\n", markdown_text(&section.name), markdown_text(&section.remarks));
            out.extend(section.panels.iter().flat_map(|panel| &panel.grids).map(Grid::markdown));
        }
        out
    }

    pub(super) fn latex(&self) -> String {
        let mut out = format!("% Needs \\usepackage{{booktabs}}.\n% {KEY}\n\n");
        for section in &self.sections {
            out.extend(
                section.panels.iter().flat_map(|panel| &panel.grids).map(|grid| grid.latex(&section.caveat)),
            );
        }
        out
    }

    /// Every figure of every table, one a row.
    pub fn table(&self) -> Table {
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
                        figures.push((condition, figure));
                    }
                }
            }
        }
        let mut table = Table::default();
        for (index, name) in ["study", "data", "model", "origin", "metric", "noise"].into_iter().enumerate() {
            table.text(name, texts.iter().map(|row| row[index]).collect());
        }
        table.number("level", figures.iter().map(|(condition, _)| condition.level() as f32).collect());
        table.number("density", figures.iter().map(|(condition, _)| condition.density as f32).collect());
        let column = |of: fn(&Figure) -> Option<f64>| {
            figures.iter().map(|(_, f)| of(f).map_or(f32::NAN, |x| x as f32)).collect()
        };
        table.number("mean", column(|figure| Some(figure.mean)));
        table.number("deviation", column(|figure| figure.deviation));
        table.number("p_value", column(|figure| figure.p_value));
        table.whole("rounds", figures.iter().map(|(_, figure)| figure.rounds as i64).collect());
        table.whole("best", figures.iter().map(|(_, figure)| figure.best.into()).collect());
        table
    }
}

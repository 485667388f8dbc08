//! A table of results, whatever its format.

use std::ops::Range;

use qoscast_core::stats::mean_and_deviation;

use super::published::Published;
use super::significance::{ALPHA, holm, paired};
use crate::block::{Block, Row};
use crate::disturb::NoiseKind;
use crate::job::Records;
use crate::metric::Metric;
use crate::study::Condition;
use crate::text::{joined, sentences};

const COLUMNS_ON_A_SCREEN: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub mean: f64,
    pub deviation: Option<f64>,
    /// The rounds that gave a value; 0 for a published figure.
    pub rounds: usize,
    /// Some rounds are missing, so it is not compared with the others.
    pub partial: bool,
    pub best: bool,
    /// Against the reference, or else the best; corrected.
    pub p_value: Option<f64>,
    /// Its mean is better than the reference's.
    pub ahead: bool,
}

impl Figure {
    /// Without the marks.
    pub fn text(&self) -> String {
        if self.rounds == 0 {
            return self.mean.to_string();
        }
        let digits = if self.mean == 0.0 {
            0
        } else {
            (3 - self.mean.abs().log10().floor() as i32).clamp(0, 12) as usize
        };
        let deviation =
            self.deviation.map(|deviation| format!(" ± {deviation:.digits$}")).unwrap_or_default();
        let partial = if self.partial { format!(" (n={})", self.rounds) } else { String::new() };
        format!("{:.digits$}{deviation}{partial}", self.mean)
    }

    pub fn mark(&self) -> Option<&'static str> {
        self.p_value.filter(|&p| p < ALPHA).map(|_| if self.ahead { "‡" } else { "†" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Measured,
    /// A paper's figure for a model that also ran here.
    Published,
    Quoted,
}

pub struct Line {
    pub model: String,
    pub origin: Origin,
    /// By condition, then by metric.
    pub figures: Vec<Option<Figure>>,
}

impl Line {
    pub fn label(&self) -> String {
        match self.origin {
            Origin::Measured => self.model.clone(),
            Origin::Published => format!("{}, published", self.model),
            Origin::Quoted => format!("{}, quoted", self.model),
        }
    }
}

pub struct Grid {
    pub caption: String,
    pub noise: Option<NoiseKind>,
    pub conditions: Vec<Condition>,
    pub metrics: Vec<Metric>,
    /// In the order of the variants, with published lines between them.
    pub lines: Vec<Line>,
    /// The label of the line that the others are tested against, if not the best.
    pub reference: Option<String>,
    /// All that a reader needs to know of it.
    pub notes: Vec<String>,
}

/// One column, from each model's value in each round.
fn compare(metric: &Metric, values: &[Vec<Option<f64>>], reference: Option<usize>) -> Vec<Option<Figure>> {
    let figure = |values: &Vec<Option<f64>>| {
        let rounds = values.iter().flatten().count();
        let (mean, deviation) = mean_and_deviation(values.iter().flatten().copied());
        let (deviation, partial) = ((rounds > 1).then_some(deviation), rounds < values.len());
        (rounds > 0).then_some(Figure { mean, deviation, rounds, partial, ..Figure::default() })
    };
    let mut figures: Vec<Option<Figure>> = values.iter().map(figure).collect();
    let costs = |index: usize| values[index].iter().flatten().map(|&value| metric.cost(value));
    let whole = figures.iter_mut().enumerate().filter_map(|(index, figure)| Some((index, figure.as_mut()?)));
    let mut rivals = Vec::from_iter(whole.filter(|(_, figure)| !figure.partial));
    rivals.sort_by(|a, b| metric.cost(a.1.mean).total_cmp(&metric.cost(b.1.mean)));
    if let [(best, first), _, ..] = &rivals[..] {
        let (least, against) = (first.mean, reference.unwrap_or(*best));
        let is_whole = rivals.iter().any(|(index, _)| *index == against);
        for (index, figure) in &mut rivals {
            let gaps = Vec::from_iter(costs(*index).zip(costs(against)).map(|(own, other)| own - other));
            figure.best = figure.mean == least;
            figure.ahead = reference.is_some() && gaps.iter().sum::<f64>() < 0.0;
            figure.p_value = paired(&gaps).filter(|_| is_whole && *index != against);
        }
        holm(rivals.iter_mut().filter_map(|(_, figure)| figure.p_value.as_mut()).collect());
    }
    figures
}

/// How many rows the first round of each condition had.
fn sizes(block: &Block, records: &Records) -> Option<String> {
    let mut sizes: Vec<String> = (0..block.conditions.len())
        .filter_map(|condition| {
            let mut first_rounds = block.rows.iter().filter_map(|row| records.get(&row.runs[condition][0]));
            let figures = &first_rounds.find(|record| record.error.is_none())?.figures;
            Some(format!("{} and {}", figures.get("train")?, figures.get("test")?))
        })
        .collect();
    sizes.dedup();
    (!sizes.is_empty()).then(|| format!("Training and test rows in the first round: {}.", sizes.join("; ")))
}

impl Grid {
    /// The block's own table and, where a paper's cannot stand beside it, that one too.
    pub fn of(block: &Block, records: &Records, method: String) -> Vec<Self> {
        let mut grid = Self::measured(block, records);
        grid.notes.push(sentences([Some(method), sizes(block, records)]));
        let mut apart = None;
        match Published::matching(block) {
            Some(published) if published.apart => {
                let table = apart.insert(Self {
                    caption: format!("{}, as published", grid.caption),
                    noise: published.noise.map(|noise| noise.kind),
                    conditions: published.conditions().collect(),
                    metrics: Metric::usual(),
                    lines: Vec::new(),
                    reference: None,
                    notes: Vec::new(),
                });
                table.add(
                    &published,
                    "None of them was measured here, and they cannot be compared with ours.",
                );
            }
            Some(published) => {
                let sample = (block.data.values_per_cell() < 0.5).then(|| {
                    "This copy of the data is only a part of it, so ours are tested on a sample.".into()
                });
                let same =
                    "The protocol is the same; the splits, the rounds and the settings are each side's own.";
                grid.add(&published, &sentences([Some(same.into()), sample]));
            }
            None => {}
        }
        grid.notes.push(grid.key());
        grid.notes.retain(|note| !note.is_empty());
        let mut all = Vec::from_iter([grid].into_iter().chain(apart));
        for grid in &mut all {
            grid.caption.extend(grid.shared().map(|shared| format!(", {shared}")));
        }
        all
    }

    fn measured(block: &Block, records: &Records) -> Self {
        let line = |row: &Row| Line {
            model: row.variant.label.clone(),
            origin: Origin::Measured,
            figures: Vec::new(),
        };
        let mut lines: Vec<Line> = block.rows.iter().map(line).collect();
        let reference = lines.iter().position(|line| Some(&line.model) == block.study.reference.as_ref());
        for condition in 0..block.conditions.len() {
            for metric in &block.study.metrics {
                let rounds =
                    |row: &Row| row.runs[condition].iter().map(|id| metric.of(records.get(id)?)).collect();
                let column = compare(metric, &block.rows.iter().map(rounds).collect::<Vec<_>>(), reference);
                lines.iter_mut().zip(column).for_each(|(line, figure)| line.figures.push(figure));
            }
        }
        Self {
            caption: format!("{}: {}", block.study.name, block.data.title()),
            noise: block.study.noise,
            conditions: block.conditions.clone(),
            metrics: block.study.metrics.clone(),
            reference: reference.map(|index| lines[index].model.clone()),
            lines,
            notes: Vec::new(),
        }
    }

    /// Whether it has figures that were measured here.
    pub fn is_ours(&self) -> bool {
        self.lines.iter().any(|line| line.origin == Origin::Measured)
    }

    /// The meaning of the signs that it uses.
    fn key(&self) -> String {
        let any =
            |has: fn(&Figure) -> bool| self.lines.iter().flat_map(|line| &line.figures).flatten().any(has);
        let goals = Vec::from_iter(self.metrics.iter().filter_map(Metric::unusual_goal));
        let best = match goals.len() {
            0 => "the lowest".into(),
            count if count == self.metrics.len() => joined(goals),
            _ => format!("{}, and otherwise the lowest", joined(goals)),
        };
        let marks = match &self.reference {
            None => "† marks a row that is worse than the best".into(),
            Some(label) => format!("† marks a row that is worse than {label}, and ‡ one that is better,"),
        };
        sentences([
            any(|figure| figure.deviation.is_some()).then(|| "Figures are the mean ± the sample deviation over the rounds.".into()),
            any(|figure| figure.best).then(|| format!("Bold marks the best figure of a column: {best}.")),
            any(|figure| figure.partial)
                .then(|| "A figure with (n=…) has only so many rounds, so it is neither bold nor tested, however good.".into()),
            any(|figure| figure.rounds == 0).then(|| "Published figures are neither bold nor tested, and quoted models were not run here.".into()),
            any(|figure| figure.p_value.is_some()).then(|| {
                format!(
                    "{marks} at p < {ALPHA}, by a two-sided t-test paired by round and Holm-corrected within the column. \
                     With few rounds, the lack of a mark says little."
                )
            }),
        ])
    }

    fn add(&mut self, published: &Published, remark: &str) {
        let before = self.lines.len();
        for model in published.figures.keys() {
            let figures =
                self.columns().map(|(condition, metric)| published.figure(model, condition, metric));
            let figures: Vec<_> =
                figures.map(|mean| Some(Figure { mean: mean?, ..Figure::default() })).collect();
            let (place, origin) = match self.lines.iter().position(|line| line.model == *model) {
                Some(own) => (own + 1, Origin::Published),
                None => (self.lines.len(), Origin::Quoted),
            };
            if figures.iter().any(Option::is_some) {
                self.lines.insert(place, Line { model: model.clone(), origin, figures });
            }
        }
        if self.lines.len() > before {
            let Published { source, caution, .. } = published;
            self.notes.push(
                format!("Published and quoted figures: {source}. {remark} {caution}").trim_end().into(),
            );
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = (&Condition, &Metric)> {
        self.conditions
            .iter()
            .flat_map(|condition| self.metrics.iter().map(move |metric| (condition, metric)))
    }

    /// In a table with noise, the level or the split that all its several conditions have.
    fn shared(&self) -> Option<String> {
        let (kind, [first, _, ..]) = (self.noise?, &self.conditions[..]) else { return None };
        let all =
            |same: fn(&Condition, &Condition) -> bool| self.conditions.iter().all(|own| same(own, first));
        match (all(|a, b| a.noise == b.noise), all(|a, b| a.holdout == b.holdout)) {
            (true, _) => Some(first.disturbance(kind)),
            (_, true) => Some(first.holdout.heading()),
            _ => None,
        }
    }

    /// Without what the caption says of all conditions.
    pub fn heading(&self, condition: &Condition) -> String {
        let parts = [Some(condition.holdout.heading()), self.noise.map(|kind| condition.disturbance(kind))];
        joined(parts.into_iter().filter(|part| *part != self.shared()).flatten())
    }

    /// The conditions that `columns` belong to, each with those of them that are its own.
    pub fn headings(&self, columns: Range<usize>) -> Vec<(String, Range<usize>)> {
        let (all, each) = (Vec::from_iter(columns), self.metrics.len());
        let heading =
            |own: &[usize]| (self.heading(&self.conditions[own[0] / each]), own[0]..own[0] + own.len());
        all.chunk_by(|a, b| a / each == b / each).map(heading).collect()
    }

    /// The columns, in runs that `fit`. A condition is divided only where it does not fit alone.
    pub fn parts(&self, fit: impl Fn(Range<usize>) -> bool) -> Vec<Range<usize>> {
        let mut parts: Vec<Range<usize>> = Vec::new();
        for (_, own) in self.headings(0..self.columns().count()) {
            let whole = fit(own.clone());
            let pieces = if whole { vec![own] } else { own.map(|column| column..column + 1).collect() };
            for piece in pieces {
                let starts_anew = !whole && piece.start % self.metrics.len() == 0;
                match parts.last_mut().filter(|last| !starts_anew && fit(last.start..piece.end)) {
                    Some(last) => last.end = piece.end,
                    None => parts.push(piece),
                }
            }
        }
        parts
    }

    pub fn parts_for_a_screen(&self) -> Vec<Range<usize>> {
        self.parts(|columns| columns.len() <= COLUMNS_ON_A_SCREEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_are_compared_split_by_split() {
        let whole = |values: [f64; 4]| values.map(Some).to_vec();
        let models = [
            // The splits differ far more than the models, and this one loses on every split.
            whole([1.11, 2.10, 3.09, 4.10]),
            whole([1.0, 2.0, 3.0, 4.0]),
            whole([1.9, 1.5, 3.8, 3.6]),
            vec![Some(0.1), None, None, None],
        ];
        let figures: Vec<Figure> = compare(&Metric::MAE, &models, None).into_iter().flatten().collect();
        let marks: Vec<_> = figures.iter().map(|figure| (figure.best, figure.mark().is_some())).collect();
        assert_eq!(marks, [(false, true), (true, false), (false, false), (false, false)]);
        assert_eq!((figures[1].text(), figures[3].text()), ("2.500 ± 1.291".into(), "0.1000 (n=1)".into()));
        let against = |row| {
            Vec::from_iter(compare(&Metric::MAE, &models, Some(row)).iter().flatten().map(Figure::mark))
        };
        assert_eq!((against(0), against(3)), (vec![None, Some("‡"), None, None], vec![None; 4]));
    }
}

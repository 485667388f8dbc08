//! A table of results, whatever its format.

use std::collections::BTreeMap;

use qoscast_core::stats::mean_and_deviation;

use super::Metric;
use super::published::Published;
use super::significance::{ALPHA, holm, paired};
use crate::protocol::percent;
use crate::study::Condition;
use crate::{Block, NoiseKind, Record};

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub mean: f64,
    pub deviation: Option<f64>,
    /// The rounds that gave a value; 0 for a published figure.
    pub rounds: usize,
    /// Some rounds are missing, so it is not compared with the others.
    pub partial: bool,
    pub best: bool,
    /// Against the best, corrected.
    pub p_value: Option<f64>,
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

    pub fn is_worse(&self) -> bool {
        self.p_value.is_some_and(|p| p < ALPHA)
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
            Origin::Quoted => format!("{}, quoted, not reproduced", self.model),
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
    pub notes: Vec<String>,
}

/// One column, from each model's value in each round.
fn compare(metric: &Metric, values: &[Vec<Option<f64>>]) -> Vec<Option<Figure>> {
    let figure = |values: &Vec<Option<f64>>| {
        let rounds = values.iter().flatten().count();
        let (mean, deviation) = mean_and_deviation(values.iter().flatten().copied());
        let (deviation, partial) = ((rounds > 1).then_some(deviation), rounds < values.len());
        (rounds > 0).then_some(Figure { mean, deviation, rounds, partial, ..Figure::default() })
    };
    let mut figures: Vec<Option<Figure>> = values.iter().map(figure).collect();
    let rivals =
        figures.iter_mut().zip(values).filter_map(|(figure, values)| Some((figure.as_mut()?, values)));
    let mut rivals: Vec<_> = rivals.filter(|(figure, _)| !figure.partial).collect();
    rivals.sort_by(|a, b| metric.cost(a.0.mean).total_cmp(&metric.cost(b.0.mean)));
    if let [(best, best_values), others @ ..] = &mut rivals[..]
        && !others.is_empty()
    {
        best.best = true;
        for (figure, values) in others.iter_mut() {
            let pairs = values.iter().flatten().zip(best_values.iter().flatten());
            figure.best = figure.mean == best.mean;
            figure.p_value =
                paired(&pairs.map(|(&a, &b)| metric.cost(a) - metric.cost(b)).collect::<Vec<_>>());
        }
        holm(others.iter_mut().filter_map(|(figure, _)| figure.p_value.as_mut()).collect());
    }
    figures
}

impl Grid {
    /// The block's own table and, where a paper's cannot stand beside it, that one too.
    pub fn of(block: &Block, records: &BTreeMap<String, Record>) -> Vec<Self> {
        let mut grid = Self::measured(block, records);
        let Some(published) = Published::matching(block) else { return vec![grid] };
        if published.noise.is_none() {
            grid.add(
                &published,
                "The protocol is the same; the splits, the rounds and the settings are each side's own.",
            );
            if block.data.values_per_cell() < 0.5 {
                grid.notes.push(
                    "This copy of the data is only a part of it, so ours are tested on a sample.".into(),
                );
            }
            return vec![grid];
        }
        let mut apart = Self {
            caption: format!("{}, as published", grid.caption),
            noise: None,
            conditions: published
                .densities
                .iter()
                .map(|&density| Condition { density, noise: None })
                .collect(),
            metrics: Metric::usual(),
            lines: Vec::new(),
            notes: Vec::new(),
        };
        apart.add(&published, "They cannot be compared with ours.");
        vec![grid, apart]
    }

    fn measured(block: &Block, records: &BTreeMap<String, Record>) -> Self {
        let line =
            |model: &String| Line { model: model.clone(), origin: Origin::Measured, figures: Vec::new() };
        let mut lines: Vec<Line> = block.variants.iter().map(|variant| line(&variant.label)).collect();
        for condition in 0..block.conditions.len() {
            for metric in &block.study.metrics {
                let rounds = |runs: &Vec<Vec<String>>| {
                    runs[condition].iter().map(|id| metric.of(records.get(id)?)).collect()
                };
                let column = compare(metric, &block.runs.iter().map(rounds).collect::<Vec<_>>());
                lines.iter_mut().zip(column).for_each(|(line, figure)| line.figures.push(figure));
            }
        }
        Self {
            caption: format!("{}: {}", block.study.name, block.data.title()),
            noise: block.study.noise,
            conditions: block.conditions.clone(),
            metrics: block.study.metrics.clone(),
            lines,
            notes: Vec::new(),
        }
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

    pub fn heading(&self, condition: &Condition) -> String {
        let density = format!("density {}", percent(condition.density));
        match self.noise {
            None => density,
            Some(kind) => format!("{density}, {} {}", percent(condition.level()), kind.label()),
        }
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
        let figures: Vec<Figure> = compare(&Metric::MAE, &models).into_iter().flatten().collect();
        let marks: Vec<_> = figures.iter().map(|figure| (figure.best, figure.is_worse())).collect();
        assert_eq!(marks, [(false, true), (true, false), (false, false), (false, false)]);
        assert_eq!((figures[1].text(), figures[3].text()), ("2.500 ± 1.291".into(), "0.1000 (n=1)".into()));
    }
}

//! What the report's plots show.

use std::collections::BTreeSet;

use qoscast_core::stats::mean_and_deviation;
use serde_json::Value;

use super::chart::{Chart, Point, Scale, Series};
use super::style::{MARKS, Style, Styles};
use crate::block::{Block, Row};
use crate::job::{Record, Records};
use crate::metric::Metric;
use crate::study::{Condition, Plot};
use crate::variant::{labelled, shown};

pub struct Picture {
    /// A part of its file's name.
    pub name: String,
    pub svg: String,
}

fn point(x: f64, ys: impl IntoIterator<Item = f64>) -> Option<Point> {
    let mut ys = ys.into_iter().peekable();
    ys.peek()?;
    let (mean, deviation) = mean_and_deviation(ys);
    Some((x, mean, deviation))
}

struct Plotter<'a> {
    block: &'a Block,
    records: &'a Records,
    styles: &'a Styles,
}

impl Plot {
    /// None where the study has nothing to show in such a plot.
    pub(super) fn draw(self, block: &Block, records: &Records, styles: &Styles) -> Vec<Picture> {
        let (plotter, metrics) = (Plotter { block, records, styles }, block.study.metrics.iter().copied());
        let charts: Vec<(String, Chart)> = match self {
            Self::Density => metrics.filter_map(|metric| plotter.against_split(metric)).collect(),
            Self::Noise => metrics.filter_map(|metric| plotter.against_noise(metric)).collect(),
            Self::Sweep => {
                let keys = BTreeSet::from_iter(block.variants().flat_map(|variant| variant.swept.keys()));
                let both = keys.into_iter().flat_map(|key| metrics.clone().map(move |metric| (key, metric)));
                both.filter_map(|(key, metric)| plotter.against_setting(key, metric)).collect()
            }
            Self::Time => vec![("time".into(), plotter.time())],
            Self::Errors => vec![("errors".into(), plotter.errors())],
            Self::Calibration => vec![("calibration".into(), plotter.calibration())],
        };
        charts.into_iter().filter_map(|(name, chart)| Some(Picture { name, svg: chart.svg()? })).collect()
    }
}

impl Plotter<'_> {
    fn done<'a>(&'a self, ids: &'a [String]) -> impl Iterator<Item = &'a Record> {
        ids.iter().filter_map(|id| self.records.get(id))
    }

    fn mean_at(&self, x: f64, ids: &[String], metric: Metric) -> Option<Point> {
        point(x, self.done(ids).filter_map(|record| metric.of(record)))
    }

    fn each_row(&self, points: impl Fn(&Row) -> Vec<Point>) -> Vec<Series> {
        let series = |row: &Row| {
            let label = row.variant.label.clone();
            Series { style: self.styles.of(&label), label, points: points(row) }
        };
        self.block.rows.iter().map(series).collect()
    }

    /// `title`, for a plot of the first condition alone.
    fn at_first(&self, title: &str) -> String {
        format!("{title}, {}", self.block.conditions[0].heading(self.block.study.noise))
    }

    /// Over the conditions to which `x` gives a place, if there are several.
    fn against(
        &self,
        metric: Metric,
        (name, unit): (&str, &str),
        x: impl Fn(&Condition) -> Option<f64>,
    ) -> Option<(String, Chart)> {
        self.block.conditions.iter().filter_map(&x).nth(1)?;
        let series = self.each_row(|row| {
            let points = self.block.conditions.iter().zip(&row.runs);
            points.filter_map(|(condition, ids)| self.mean_at(x(condition)?, ids, metric)).collect()
        });
        let (title, x_label) = (format!("{} against {name}", metric.label), format!("{name}{unit}"));
        let chart = Chart { title, x_label, y_label: metric.label.into(), series, ..Chart::default() };
        Some((format!("{}-{name}", metric.key), chart))
    }

    fn against_split(&self, metric: Metric) -> Option<(String, Chart)> {
        let first = self.block.conditions[0];
        let (name, unit, _) = first.holdout.axis();
        self.against(metric, (name, unit), |own| (own.noise == first.noise).then(|| own.holdout.axis().2))
    }

    fn against_noise(&self, metric: Metric) -> Option<(String, Chart)> {
        let first = self.block.conditions[0].holdout;
        let axis = (self.block.study.noise?.label(), ", %");
        let (name, mut chart) =
            self.against(metric, axis, |own| (own.holdout == first).then(|| 100.0 * own.level()))?;
        chart.title += &format!(", {}", first.heading());
        Some((name, chart))
    }

    /// One line for each condition, and for each combination of the other swept settings.
    fn against_setting(&self, key: &str, metric: Metric) -> Option<(String, Chart)> {
        let Block { rows, conditions, study, .. } = self.block;
        let swept = Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.variant.swept.get(key)?))));
        let mut values: Vec<&Value> = Vec::new();
        for (_, value) in &swept {
            values.extend((!values.contains(value)).then_some(value));
        }
        let size = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
        values.sort_by(|a, b| size(a).total_cmp(&size(b)));
        values.get(1)?;
        let mut lines: Vec<(&str, Series)> = Vec::new();
        for (Row { variant, runs, .. }, value) in swept {
            let name = labelled(&variant.family, variant.swept.iter().filter(|(own, _)| *own != key));
            let place = values.iter().position(|own| *own == value)? as f64;
            for (condition, ids) in conditions.iter().zip(runs) {
                let label = format!("{name}, {}", condition.heading(study.noise));
                if lines.iter().all(|(_, line)| line.label != label) {
                    let earlier = lines.iter().filter(|(family, _)| *family == variant.family).count();
                    let style = shade(self.styles.of(&variant.family), earlier);
                    lines.push((&variant.family, Series { label: label.clone(), style, points: Vec::new() }));
                }
                let (_, line) = lines.iter_mut().find(|(_, line)| line.label == label)?;
                line.points.extend(self.mean_at(place, ids, metric));
            }
        }
        let chart = Chart {
            title: format!("{} against {key}", metric.label),
            x_label: key.into(),
            y_label: metric.label.into(),
            scale: Scale::Named(values.into_iter().map(shown).collect()),
            series: lines.into_iter().map(|(_, line)| line).collect(),
            baseline: false,
        };
        Some((format!("{}-{key}", metric.key), chart))
    }

    fn time(&self) -> Chart {
        let series = self.each_row(|row| {
            let seconds = self.mean_at(0.0, &row.runs[0], Metric::FIT_SECONDS).filter(|point| point.1 > 0.0);
            Vec::from_iter(
                seconds.and_then(|(_, mean, _)| self.mean_at(mean.log10(), &row.runs[0], Metric::MAE)),
            )
        });
        let (title, x_label) = (self.at_first("Accuracy against time"), "seconds to fit".into());
        Chart {
            title,
            x_label,
            y_label: Metric::MAE.label.into(),
            scale: Scale::Logarithmic,
            series,
            baseline: false,
        }
    }

    /// For each level of a curve that the first condition's runs record, the mean of their values.
    fn mean_curve(&self, row: &Row, curve: fn(&Record) -> &[(f32, f32)]) -> Vec<Point> {
        let mut all = Vec::from_iter(self.done(&row.runs[0]).flat_map(curve).copied());
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let levels = all.chunk_by(|a, b| a.0 == b.0);
        levels.filter_map(|level| point(level[0].0.into(), level.iter().map(|own| own.1.into()))).collect()
    }

    fn errors(&self) -> Chart {
        let series = self.each_row(|row| {
            let curve = self.mean_curve(row, |record| &record.error_quantiles).into_iter();
            curve
                .filter(|point| point.1 > 0.0)
                .map(|(level, error, _)| (error.log10(), 100.0 * level, 0.0))
                .collect()
        });
        let unit = self.block.data.data.unit.as_ref().map(|unit| format!(", {unit}")).unwrap_or_default();
        Chart {
            title: self.at_first("Distribution of the errors"),
            x_label: format!("absolute error{unit}"),
            y_label: "test rows within it, %".into(),
            scale: Scale::Logarithmic,
            series,
            baseline: false,
        }
    }

    fn calibration(&self) -> Chart {
        let series = self.each_row(|row| {
            let curve = self.mean_curve(row, |record| &record.calibration).into_iter();
            curve
                .map(|(nominal, actual, spread)| {
                    (100.0 * nominal, 100.0 * (actual - nominal), 100.0 * spread)
                })
                .collect()
        });
        Chart {
            title: self.at_first("Calibration of the intervals"),
            x_label: "nominal coverage, %".into(),
            y_label: "actual − nominal, points".into(),
            scale: Scale::Linear,
            series,
            baseline: true,
        }
    }
}

/// A model's further lines in one plot keep its hue, and take other marks and tints.
fn shade(style: Style, earlier: usize) -> Style {
    let paleness = [0.0, 0.45, 0.2, 0.6, 0.3][earlier % 5];
    let colour =
        style.colour.to_be_bytes().map(|part| (f64::from(part) + paleness * f64::from(255 - part)) as u8);
    let first = MARKS.iter().position(|&mark| mark == style.mark).unwrap_or(0);
    Style { colour: u32::from_be_bytes(colour), mark: MARKS[(first + earlier) % MARKS.len()] }
}

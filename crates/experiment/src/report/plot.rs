//! The report's plots, as SVG.

use std::collections::BTreeMap;
use std::ops::Range;

use plotters::prelude::*;
use qoscast_core::stats::mean_and_deviation;
use serde::Deserialize;

use super::Metric;
use crate::protocol::percent;
use crate::study::Condition;
use crate::{Block, Record};

const SIZE: (u32, u32) = (540, 340);
const COLOURS: [u32; 10] =
    [0x1f6fb2, 0xe07b00, 0x2a9441, 0xcc2f2f, 0x8557b8, 0x85553f, 0xd958ad, 0x555555, 0x9c9c10, 0x12a8b8];
/// With the colours, they tell thirty models apart.
const MARKS: [&str; 3] = ["●", "▲", "✕"];

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plot {
    Density,
    Noise,
    Time,
    Calibration,
}

pub struct Picture {
    pub caption: String,
    pub svg: String,
}

/// The colour and the mark of the model at `index` in its study.
pub fn style(index: usize) -> (u32, &'static str) {
    (COLOURS[index % COLOURS.len()], MARKS[index / COLOURS.len() % MARKS.len()])
}

/// (x, y, the deviation of y)
type Point = (f64, f64, f64);

struct Chart {
    x_label: String,
    y_label: String,
    /// The x values are logarithms to base 10.
    logarithmic: bool,
    /// Draws a line at y = 0.
    baseline: bool,
    /// One for each model.
    series: Vec<Vec<Point>>,
}

fn point(x: f64, ys: impl IntoIterator<Item = f64>) -> Option<Point> {
    let mut ys = ys.into_iter().peekable();
    ys.peek()?;
    let (mean, deviation) = mean_and_deviation(ys);
    Some((x, mean, deviation))
}

impl Plot {
    pub fn all() -> Vec<Self> {
        vec![Self::Density, Self::Noise, Self::Time, Self::Calibration]
    }

    /// `None` where the study has nothing to show in such a plot.
    pub(super) fn draw(self, block: &Block, records: &BTreeMap<String, Record>) -> Option<Picture> {
        let (first, metric) = (block.conditions[0], block.study.metrics[0]);
        let done = |ids: &[String]| -> Vec<&Record> { ids.iter().filter_map(|id| records.get(id)).collect() };
        let values = |ids: &[String], metric: Metric| {
            done(ids).into_iter().filter_map(move |record| metric.of(record))
        };
        let each_model = |points: &dyn Fn(&[Vec<String>]) -> Vec<Point>| {
            block.runs.iter().map(|runs| points(runs)).collect()
        };
        let along = |x: &dyn Fn(&Condition) -> Option<f64>| {
            (block.conditions.iter().filter_map(x).count() > 1).then(|| {
                each_model(&|runs| {
                    let points = block.conditions.iter().zip(runs);
                    points
                        .filter_map(|(condition, ids)| point(100.0 * x(condition)?, values(ids, metric)))
                        .collect()
                })
            })
        };
        let at = format!("at density {}", percent(first.density));
        let (caption, x_label, y_label, series) = match self {
            Self::Density => {
                let series = along(&|own| (own.noise == first.noise).then_some(own.density))?;
                (format!("{} against density", metric.label), "density, %".into(), metric.label, series)
            }
            Self::Noise => {
                let series = along(&|own| (own.density == first.density).then_some(own.level()))?;
                let noise = block.study.noise?.label();
                (format!("{} against noise, {at}", metric.label), format!("{noise}, %"), metric.label, series)
            }
            Self::Time => {
                let series = each_model(&|runs| {
                    let seconds = point(0.0, values(&runs[0], Metric::FIT_SECONDS));
                    Vec::from_iter(seconds.and_then(|(_, mean, _)| {
                        point(mean.max(1e-3).log10(), values(&runs[0], Metric::MAE))
                    }))
                });
                (format!("Accuracy against time, {at}"), "seconds to fit".into(), Metric::MAE.label, series)
            }
            Self::Calibration => {
                let series = each_model(&|runs| {
                    let mut all: Vec<(f32, f32)> =
                        done(&runs[0]).iter().flat_map(|record| record.calibration.clone()).collect();
                    all.sort_by(|a, b| a.0.total_cmp(&b.0));
                    let gap = |&(nominal, actual): &(f32, f32)| f64::from(100.0 * (actual - nominal));
                    let levels = all.chunk_by(|a, b| a.0 == b.0);
                    levels
                        .filter_map(|level| point((100.0 * level[0].0).into(), level.iter().map(gap)))
                        .collect()
                });
                (
                    format!("Calibration of the intervals, {at}"),
                    "nominal coverage, %".into(),
                    "actual − nominal, points",
                    series,
                )
            }
        };
        let (logarithmic, baseline) = (self == Self::Time, self == Self::Calibration);
        let chart = Chart { x_label, y_label: y_label.into(), logarithmic, baseline, series };
        Some(Picture { caption, svg: chart.svg()? })
    }
}

/// A range with a margin around `values`.
fn span(values: impl Iterator<Item = f64> + Clone) -> Option<Range<f64>> {
    let (low, high) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
    let margin = (0.06 * (high - low)).max(1e-3 * high.abs()).max(1e-12);
    Some(low - margin..high + margin)
}

/// A tick's value without the noise of its arithmetic.
fn tick(value: f64) -> String {
    format!("{value:.5e}").parse::<f64>().map_or(String::new(), |rounded| (rounded + 0.0).to_string())
}

impl Chart {
    fn svg(mut self) -> Option<String> {
        self.series.iter_mut().for_each(|points| points.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let points = self.series.iter().flatten();
        let mut xs = span(points.clone().map(|point| point.0))?;
        let ys = points.flat_map(|&(_, y, deviation)| [y - deviation, y + deviation]);
        let ys = span(ys.chain(self.baseline.then_some(0.0)))?;
        let mut ticks = 8;
        if self.logarithmic {
            xs = xs.start.floor()..xs.end.ceil();
            ticks = (xs.end - xs.start) as usize + 1;
        }
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut frame = ChartBuilder::on(&area);
        frame.margin(10).margin_right(20).x_label_area_size(44).y_label_area_size(66);
        let mut chart = frame.build_cartesian_2d(xs.clone(), ys).ok()?;
        (chart.configure_mesh())
            .max_light_lines(0)
            .bold_line_style(RGBColor(230, 230, 230))
            .x_labels(ticks)
            .y_labels(8)
            .x_label_formatter(&|&x| tick(if self.logarithmic { 10_f64.powf(x) } else { x }))
            .y_label_formatter(&|&y| tick(y))
            .label_style(("sans-serif", 15))
            .x_desc(&self.x_label)
            .y_desc(&self.y_label)
            .draw()
            .ok()?;
        if self.baseline {
            chart.draw_series(LineSeries::new([(xs.start, 0.0), (xs.end, 0.0)], BLACK)).ok()?;
        }
        for (index, points) in self.series.iter().enumerate() {
            let (colour, mark) = style(index);
            let [_, red, green, blue] = colour.to_be_bytes();
            let colour = RGBColor(red, green, blue);
            let places = || points.iter().map(|&(x, y, _)| (x, y));
            chart.draw_series(LineSeries::new(places(), colour.stroke_width(2))).ok()?;
            let bars = points.iter().map(|&(x, y, d)| PathElement::new([(x, y - d), (x, y + d)], colour));
            chart.draw_series(bars).ok()?;
            match mark {
                "●" => chart.draw_series(places().map(|at| Circle::new(at, 4, colour.filled()))),
                "▲" => chart.draw_series(places().map(|at| TriangleMarker::new(at, 6, colour.filled()))),
                _ => chart.draw_series(places().map(|at| Cross::new(at, 4, colour.stroke_width(2)))),
            }
            .ok()?;
        }
        area.present().ok()?;
        drop((chart, area));
        Some(svg)
    }
}

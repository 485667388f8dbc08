//! Drawing a plot as SVG, with its title and legend, so that it stands alone as a file.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use qoscast_core::printable;

use super::style::{Mark, Style};

/// Ends every plot, so that a later report knows which files are its to replace.
pub const SIGNATURE: &str = "<!-- drawn by qoscast -->";
const SIZE: (u32, u32) = (540, 350);
const FONT: (&str, u32) = ("sans-serif", 15);
/// In pixels, for laying out the legend.
const LETTER: usize = 7;
const LINE: usize = 18;
const KEY: usize = 30;
const MARGIN: usize = 12;

/// (x, y, the deviation of y)
pub type Point = (f64, f64, f64);

pub struct Series {
    pub label: String,
    pub style: Style,
    pub points: Vec<Point>,
}

#[derive(Default)]
pub enum Scale {
    #[default]
    Linear,
    /// The x values are logarithms to base 10.
    Logarithmic,
    /// The x values count these, from 0.
    Named(Vec<String>),
}

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub scale: Scale,
    /// Draws a line at y = 0.
    pub baseline: bool,
    pub series: Vec<Series>,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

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

/// `text` as one line of at most so many letters, with its middle left out if need be.
fn shortened(text: &str, most: usize) -> String {
    let letters = Vec::from_iter(printable(text).chars());
    match letters.len() <= most {
        true => String::from_iter(letters),
        false => String::from_iter(
            letters[..most / 2].iter().chain(&['…']).chain(&letters[letters.len() + 1 - most / 2..]),
        ),
    }
}

fn colour(style: Style) -> RGBColor {
    let [_, red, green, blue] = style.colour.to_be_bytes();
    RGBColor(red, green, blue)
}

fn draw_mark(area: &Area, (x, y): (i32, i32), style: Style) -> Option<()> {
    let colour = colour(style);
    match style.mark {
        Mark::Dot => area.draw(&Circle::new((x, y), 4, colour.filled())),
        Mark::Triangle => area.draw(&TriangleMarker::new((x, y), 6, colour.filled())),
        Mark::Square => area.draw(&Rectangle::new([(x - 4, y - 4), (x + 4, y + 4)], colour.filled())),
        Mark::Cross => area.draw(&Cross::new((x, y), 4, colour.stroke_width(2))),
    }
    .ok()
}

impl Chart {
    /// `None` where it has no point.
    pub fn svg(mut self) -> Option<String> {
        self.series.retain(|series| !series.points.is_empty());
        self.series.iter_mut().for_each(|series| series.points.sort_by(|a, b| a.0.total_cmp(&b.0)));
        let room = SIZE.0 as usize - 2 * MARGIN;
        let labels = Vec::from_iter(
            self.series.iter().map(|series| shortened(&series.label, (room - KEY) / LETTER - 1)),
        );
        let width = KEY + LETTER * (1 + labels.iter().map(|label| label.chars().count()).max()?);
        let columns = (room / width).clamp(1, labels.len());
        let height = SIZE.1 + (LINE * labels.len().div_ceil(columns) + MARGIN) as u32;
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, (SIZE.0, height)).into_drawing_area();
        area.fill(&WHITE).ok()?;
        self.draw(&area)?;
        let text = TextStyle::from(FONT).pos(Pos::new(HPos::Left, VPos::Center));
        for (index, (series, label)) in self.series.iter().zip(labels).enumerate() {
            let x = (MARGIN + (room - columns * width) / 2 + index % columns * width) as i32;
            let y = (SIZE.1 as usize + index / columns * LINE + LINE / 2) as i32;
            draw_mark(&area, (x + KEY as i32 / 2, y), series.style)?;
            area.draw_text(&label, &text, (x + KEY as i32, y)).ok()?;
        }
        area.present().ok()?;
        drop(area);
        Some(svg + SIGNATURE + "\n")
    }

    fn draw(&self, whole: &Area) -> Option<()> {
        let points = self.series.iter().flat_map(|series| &series.points);
        let xs = span(points.clone().map(|point| point.0))?;
        let ys = points.flat_map(|&(_, y, deviation)| [y - deviation, y + deviation]);
        let ys = span(ys.chain(self.baseline.then_some(0.0)))?;
        let (xs, ticks) = match &self.scale {
            Scale::Linear => (xs, 8),
            Scale::Logarithmic => {
                (xs.start.floor()..xs.end.ceil(), (xs.end.ceil() - xs.start.floor()) as usize + 1)
            }
            Scale::Named(names) => (-0.4..names.len() as f64 - 0.6, names.len().min(12)),
        };
        let x_tick = |&x: &f64| match &self.scale {
            Scale::Linear => tick(x),
            Scale::Logarithmic => tick(10_f64.powf(x)),
            Scale::Named(names) => {
                let name = names.get(x.round() as usize).filter(|_| (x - x.round()).abs() < 1e-6);
                name.map_or(String::new(), |name| shortened(name, (64 / ticks).max(6)))
            }
        };
        let (area, _) = whole.split_vertically(SIZE.1);
        let mut frame = ChartBuilder::on(&area);
        frame.caption(shortened(&self.title, 64), (FONT.0, FONT.1 + 3));
        frame.margin(10).margin_right(20).x_label_area_size(44).y_label_area_size(66);
        let mut chart = frame.build_cartesian_2d(xs.clone(), ys).ok()?;
        (chart.configure_mesh())
            .max_light_lines(0)
            .bold_line_style(RGBColor(230, 230, 230))
            .x_labels(ticks)
            .y_labels(8)
            .x_label_formatter(&x_tick)
            .y_label_formatter(&|&y| tick(y))
            .label_style(FONT)
            .x_desc(printable(&self.x_label))
            .y_desc(&self.y_label)
            .draw()
            .ok()?;
        if self.baseline {
            chart.draw_series(LineSeries::new([(xs.start, 0.0), (xs.end, 0.0)], BLACK)).ok()?;
        }
        for Series { style, points, .. } in &self.series {
            let places = || points.iter().map(|&(x, y, _)| (x, y));
            chart.draw_series(LineSeries::new(places(), colour(*style).stroke_width(2))).ok()?;
            let bars = points.iter().filter(|point| point.2 > 0.0);
            chart
                .draw_series(
                    bars.map(|&(x, y, d)| PathElement::new([(x, y - d), (x, y + d)], colour(*style))),
                )
                .ok()?;
            places().try_for_each(|place| draw_mark(whole, chart.backend_coord(&place), *style))?;
        }
        Some(())
    }
}

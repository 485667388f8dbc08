//! How one metric, the source, informs the prediction of another.
//!
//! A regression on the source, whose curve may differ by user, service and attribute, is weighed against
//! the metric's own model. Both are judged on pairs that they have not seen, and a link that does not
//! clearly help there is dropped.

use qoscast_core::stats::{mean_and_deviation, quantile};
use qoscast_core::{Distribution, Observation, Query, Side, World};
use serde::{Deserialize, Serialize};

use super::dependence::Concordance;
use super::held_out::{ENOUGH_PAIRS, FEWEST_PAIRS, HeldOut, Pair};
use super::regression::{Inputs, Regression, Term};
use crate::Model;

/// How many standard errors a rank correlation must be from 0, and a gain above it.
const RELATED: f64 = 4.0;
const HELPFUL: f64 = 1.0;
/// In pairs. A few held-out ones cannot show what the regression gets wrong in rare groups, so the
/// metric's own model always keeps a share.
const OWN_MODELS_WORTH: f32 = 45.0;
/// The attribute tables of a side that may have curves of their own.
const MOST_TABLES: usize = 6;
const KNOTS: usize = 9;
const WAVES: usize = 4;
/// The inputs: a constant, a curve of the source's rank, and three trends.
const CURVE: std::ops::Range<usize> = 1..2 + WAVES;
const TRENDS: usize = 3;
const INPUTS: usize = CURVE.end + TRENDS;

/// What the source says of a pair.
#[derive(Clone, Copy)]
pub(super) struct Evidence {
    pub measured: Option<f32>,
    /// Its model's median, which rests on what that has learnt of the user and the service.
    pub usual: f32,
}

impl Evidence {
    fn value(&self) -> f32 {
        self.measured.unwrap_or(self.usual)
    }
}

/// A square root, or a logarithm that also takes 0.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Scale {
    offset: f32,
    is_root: bool,
}

impl Scale {
    fn new(values: impl Iterator<Item = f32>, is_root: bool) -> Self {
        let mut positive = Vec::from_iter(values.filter(|&value| value > 0.0));
        Self { offset: (0.1 * quantile(&mut positive, 0.1)).max(1e-20), is_root }
    }

    fn logarithmic(self) -> Self {
        Self { is_root: false, ..self }
    }

    fn of(self, value: f32) -> f32 {
        if self.is_root { value.sqrt() } else { (value + self.offset).ln() }
    }

    fn back(self, scaled: f32) -> f32 {
        let value = if self.is_root { scaled * scaled.abs() } else { scaled.exp() - self.offset };
        if value > 0.0 { value.min(Observation::MAX_VALUE) } else { 0.0 }
    }

    /// The value that lies `weight` of the way from `own` to `regressed`, which is on this scale.
    fn blend(self, own: f32, regressed: f32, weight: f32) -> f32 {
        self.back((1.0 - weight) * self.of(own) + weight * regressed.max(self.of(0.0)))
    }
}

/// The pairs that share a curve.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Grouping {
    All,
    Id(Side),
    Table(Side, usize),
    /// A table of the users and one of the services, of the same attribute.
    Tables([usize; 2]),
}

impl Grouping {
    fn all(world: &World) -> Vec<Self> {
        let tables = |side: Side| world.features[side as usize].tables.iter().enumerate().take(MOST_TABLES);
        let mut all = vec![Self::All];
        for side in Side::BOTH {
            all.push(Self::Id(side));
            all.extend(tables(side).map(|(table, _)| Self::Table(side, table)));
        }
        for (user, table) in tables(Side::User) {
            let twin = tables(Side::Service).find(|(_, other)| other.column() == table.column());
            all.extend(twin.map(|(service, _)| Self::Tables([user, service])));
        }
        all
    }

    fn key(self, world: &World, query: &Query) -> Option<u64> {
        let key = |side: Side, table: usize| {
            world.features[side as usize].tables.get(table)?.key(query.entity(side)).map(u64::from)
        };
        match self {
            Self::All => Some(0),
            Self::Id(side) => Some(query.entity(side).into()),
            Self::Table(side, table) => key(side, table),
            Self::Tables([user, service]) => {
                Some(key(Side::User, user)? << 32 | key(Side::Service, service)?)
            }
        }
    }
}

/// Turns what is known of a pair into the inputs of the regression.
#[derive(Serialize, Deserialize)]
struct Encoder {
    own: Scale,
    source: Scale,
    /// Evenly spaced quantiles of the source.
    knots: [f32; KNOTS],
    /// The least, the mean, the greatest and the deviation of each trend.
    ranges: [[f32; 4]; TRENDS],
}

impl Encoder {
    fn new(examples: &[(&Pair, Evidence)], is_root: bool) -> Self {
        let mut values = Vec::from_iter(examples.iter().map(|(_, evidence)| evidence.value()));
        let mut encoder = Self {
            own: Scale::new(examples.iter().map(|(pair, _)| pair.level), is_root),
            source: Scale::new(values.iter().copied(), false),
            knots: std::array::from_fn(|knot| quantile(&mut values, knot as f64 / (KNOTS - 1) as f64)),
            ranges: Default::default(),
        };
        let trends = Vec::from_iter(
            examples.iter().map(|(pair, evidence)| encoder.trends(pair.predicted.median(), *evidence)),
        );
        encoder.ranges = std::array::from_fn(|input| {
            let all = || trends.iter().map(|own| own[input]);
            let (mean, deviation) = mean_and_deviation(all().map(f64::from));
            [
                all().fold(f32::MAX, f32::min),
                mean as f32,
                all().fold(f32::MIN, f32::max),
                (deviation as f32).max(1e-3),
            ]
        });
        encoder
    }

    /// The metric's own median, the source, and how far the source is from its usual value, each scaled.
    fn trends(&self, median: f32, evidence: Evidence) -> [f32; TRENDS] {
        let value = self.source.of(evidence.value());
        [self.own.of(median), value, value - self.source.of(evidence.usual)]
    }

    fn inputs(&self, median: f32, evidence: Evidence) -> [f32; INPUTS] {
        let (value, mut inputs) = (evidence.value(), [1.0; INPUTS]);
        let passed = |[low, high]: &[f32; 2]| {
            if value >= *high { 1.0 } else { ((value - low) / (high - low)).max(0.0) }
        };
        let rank = self.knots.array_windows().map(passed).sum::<f32>() / (KNOTS - 1) as f32;
        inputs[CURVE.start] = 3.0 * rank - 1.5;
        for wave in 1..=WAVES {
            inputs[CURVE.start + wave] =
                (std::f32::consts::PI * wave as f32 * rank).sin() / (wave * wave) as f32;
        }
        let trends = self.trends(median, evidence).into_iter().zip(self.ranges);
        for (input, (trend, [least, mean, greatest, deviation])) in inputs[CURVE.end..].iter_mut().zip(trends)
        {
            *input = (trend.max(least - deviation).min(greatest + deviation) - mean) / deviation;
        }
        inputs
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Link {
    pub source: usize,
    /// Whether it is for the pairs that have a value of the source, or for those that do not.
    measured: bool,
    /// The share of the held-out absolute error that it removed.
    pub gain: f32,
    encoder: Encoder,
    groupings: Vec<Grouping>,
    regression: Regression,
    /// That of the regression; the metric's own model has the rest.
    weight: f32,
    /// Scales the width of the own model's distribution.
    spread: f32,
}

/// Whether the source goes with the metric, or its surprises with the metric's errors.
fn are_related(examples: &[(&Pair, Evidence)]) -> bool {
    let (count, encoder) = (examples.len() as f64, Encoder::new(examples, false));
    let standard_error = ((4.0 * count + 10.0) / (9.0 * count * (count - 1.0))).sqrt();
    let points = examples.iter().map(|&(pair, evidence)| {
        let ([median, value, surprise], level) =
            (encoder.trends(pair.predicted.median(), evidence), encoder.own.of(pair.level));
        [[value, level], [value, level - median], [surprise, level - median]]
    });
    (0..3).any(|test| {
        Concordance::of_all(&Vec::from_iter(points.clone().map(|own| own[test]))).tau().abs()
            > RELATED * standard_error
    })
}

fn best_of(candidates: impl Iterator<Item = f32>, loss: impl Fn(f32) -> f64) -> Option<f32> {
    candidates
        .map(|candidate| (loss(candidate), candidate))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|best| best.1)
}

impl Link {
    /// The links from `other`, the metric at `source`, that help `model`.
    pub fn fit_both(
        model: &Model,
        own: &HeldOut,
        source: usize,
        other: &Model,
        others: &HeldOut,
    ) -> Vec<Self> {
        let evidence = other.evidence(&Vec::from_iter(own.0.iter().map(|pair| pair.query)));
        let mut all = Vec::from_iter(own.0.iter().zip(evidence));
        all.sort_by(|a, b| a.0.draw.total_cmp(&b.0.draw));
        let measured = all.iter().copied().filter(|(_, evidence)| evidence.measured.is_some());
        // Where the source has the pair, only a model without it shows what would have been predicted.
        let unmeasured = all.iter().filter_map(|&(pair, evidence)| match evidence.measured {
            Some(_) => {
                Some((pair, Evidence { measured: None, usual: others.find(pair.query)?.predicted.median() }))
            }
            None => Some((pair, evidence)),
        });
        let examples = [Vec::from_iter(measured.take(ENOUGH_PAIRS)), unmeasured.take(ENOUGH_PAIRS).collect()];
        let best = |examples: &Vec<_>| {
            let on_each_scale =
                [false, true].map(|is_root| Self::fit(&model.world(), source, examples, is_root));
            on_each_scale.into_iter().flatten().max_by(|a, b| a.gain.total_cmp(&b.gain))
        };
        examples
            .iter()
            .filter(|examples| examples.len() >= FEWEST_PAIRS && are_related(examples))
            .filter_map(best)
            .collect()
    }

    fn fit(world: &World, source: usize, examples: &[(&Pair, Evidence)], is_root: bool) -> Option<Self> {
        let (encoder, groupings) = (Encoder::new(examples, is_root), Grouping::all(world));
        let (scale, logarithm) = (encoder.own, encoder.own.logarithmic());
        let mut terms =
            Vec::from_iter((CURVE.end..INPUTS).map(|input| Term { grouping: 0, inputs: input..input + 1 }));
        terms.extend(
            (0..groupings.len()).flat_map(|grouping| [0..1, CURVE].map(|inputs| Term { grouping, inputs })),
        );
        let inputs = Vec::from_iter(examples.iter().map(|&(pair, evidence)| Inputs {
            values: encoder.inputs(pair.predicted.median(), evidence).to_vec(),
            keys: groupings.iter().map(|grouping| grouping.key(world, &pair.query)).collect(),
        }));
        let levels = Vec::from_iter(examples.iter().map(|(pair, _)| scale.of(pair.level)));
        let (regression, left_out) = Regression::fit(&terms, &inputs, &levels)?;

        let (count, each) =
            (examples.len() as f32, || examples.iter().map(|example| example.0).zip(&left_out));
        let errors = |weight: f32| {
            each().map(move |(pair, &regressed)| {
                let centre = scale.blend(pair.predicted.median(), regressed, weight);
                [centre - pair.level, logarithm.of(centre) - logarithm.of(pair.level)]
                    .map(|error| f64::from(error.abs()))
            })
        };
        let absolute = |weight: f32| errors(weight).map(|[absolute, _]| absolute).sum::<f64>();
        let weights = (0..=10).map(|tenths| tenths as f32 / 10.0 * count / (count + OWN_MODELS_WORTH));
        let weight = best_of(weights, absolute)?;
        // Large values decide the absolute error, so the relative one has to fall too.
        let (relative_gain, deviation) =
            mean_and_deviation(errors(0.0).zip(errors(weight)).map(|(own, blended)| own[1] - blended[1]));
        if relative_gain <= HELPFUL * deviation / f64::from(count).sqrt() {
            return None;
        }
        let pinball = |spread: f32| {
            let losses = each().flat_map(|(pair, &regressed)| {
                let median = pair.predicted.median();
                let centre = logarithm.of(scale.blend(median, regressed, weight));
                [0.1, 0.9].map(|level| {
                    let bound = centre
                        + spread * (logarithm.of(pair.predicted.quantile(level)) - logarithm.of(median));
                    let misses = pair.values.iter().map(|&value| logarithm.of(value) - bound);
                    misses.map(|miss| (level * miss).max((level - 1.0) * miss)).sum::<f32>()
                        / pair.values.len() as f32
                })
            });
            losses.map(f64::from).sum()
        };
        let spread = best_of((-30..=3).map(|step| 1.1_f32.powi(step)), pinball)?;
        let (measured, gain) =
            (examples[0].1.measured.is_some(), (1.0 - absolute(weight) / absolute(0.0)) as f32);
        (gain > 0.0).then_some(Self {
            source,
            measured,
            gain,
            encoder,
            groupings,
            regression,
            weight,
            spread,
        })
    }

    pub fn is_valid(&self) -> bool {
        let Encoder { own, source, ranges, .. } = &self.encoder;
        [own.offset, source.offset, self.spread]
            .into_iter()
            .chain(ranges.map(|range| range[3]))
            .all(|number| number > 0.0 && number.is_finite())
    }

    pub fn takes(&self, evidence: &Evidence) -> bool {
        self.measured == evidence.measured.is_some()
    }

    /// Sets `informed` to `usual`, moved and narrowed.
    pub fn apply(
        &self,
        world: &World,
        query: &Query,
        evidence: Evidence,
        usual: &Distribution,
        informed: &mut Distribution,
    ) {
        let (logarithm, median) = (self.encoder.own.logarithmic(), usual.median());
        let key = |grouping: usize| self.groupings.get(grouping)?.key(world, query);
        let regressed = self.regression.predict(&self.encoder.inputs(median, evidence), key);
        let [own, centre] =
            [median, self.encoder.own.blend(median, regressed, self.weight)].map(|value| logarithm.of(value));
        let moved = |&(value, p): &(f32, f32)| {
            (logarithm.back(centre + self.spread * (logarithm.of(value) - own)), p)
        };
        informed.knots.clear();
        informed.knots.extend(usual.knots.iter().map(moved));
    }
}

//! Low-rank models: PMF, BiasMF, NMF and CMF for pairs, NTF and WSPred with time, and those built on them.

mod csmf;
mod d2e;
mod descent;
mod hmf;
mod solve;

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Estimator, Input, Predictor, Reader, Result, Row, Run, Settings, Shape, Training, Writer,
};
use serde::{Deserialize, Serialize};

use crate::common::{
    Slices, check_memory, climb, dot, mean_value, occupied_at_most, pairs_at_most, typical_value,
    within_if_set,
};
pub use csmf::Csmf;
pub use d2e::D2eLf;
pub use hmf::Hmf;
use solve::{Penalty, Problem};

/// What tells the models apart.
#[derive(Clone, Copy)]
struct Form {
    /// Each slice has a vector too.
    timed: bool,
    non_negative: bool,
    /// The mean, a user's bias and a service's are added.
    biased: bool,
}

const PLAIN: Form = Form { timed: false, non_negative: false, biased: false };

impl Form {
    /// A biased model's vectors end in a bias and a 1.
    fn width(self, rank: usize) -> usize {
        rank + 2 * usize::from(self.biased)
    }

    fn modes(self) -> usize {
        2 + usize::from(self.timed)
    }
}

#[derive(Clone, Copy)]
enum Loss {
    Squared,
    /// With its scale in the data's unit, or else the values' standard deviation.
    Cauchy(Option<f32>),
    /// Squared, plus this weight times the squared distance from the pair's mean over time.
    Steadied(f32),
}

/// The settings of any of the models.
struct Recipe {
    form: Form,
    loss: Loss,
    rank: usize,
    lambda: Option<f32>,
    epochs: usize,
}

macro_rules! model {
    (
        $model:ident, $name:literal, $summary:literal, $form:expr, |$this:pat_param| $loss:expr
        $(, $(#[$about:meta])* $extra:ident: $kind:ty = $default:expr)?
    ) => {
        #[doc = $summary]
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub struct $model {
            pub rank: usize,
            /// The penalty on squared entries, for values in the data's own unit. `None` chooses it
            /// on held-out rows.
            #[serde(with = "qoscast_core::auto")]
            pub lambda: Option<f32>,
            pub epochs: usize,
            $($(#[$about])* pub $extra: $kind,)?
        }

        impl $model {
            fn recipe(&self) -> Recipe {
                let $this = self;
                Recipe { form: $form, loss: $loss, rank: self.rank, lambda: self.lambda, epochs: self.epochs }
            }
        }

        impl Default for $model {
            fn default() -> Self {
                Self { rank: 10, lambda: None, epochs: 20, $($extra: $default)? }
            }
        }

        impl Settings for $model {
            const NAME: &'static str = $name;
            const SUMMARY: &'static str = $summary;

            fn fast() -> Self {
                Self { epochs: 8, ..Self::default() }
            }

            fn check(&self) -> Result<()> {
                self.recipe().check()
            }
        }

        impl Estimator for $model {
            type Fitted = Factors;
            const COSTLY_REFIT: bool = true;
            const INPUT: Input = if $form.timed { Input::Cells } else { Input::Pairs };

            fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
                self.recipe().check_size($name, shape, rows)
            }

            fn fit(&self, data: &Training, run: &Run) -> Result<Factors> {
                self.recipe().fit(data, None, run)
            }

            fn refit(&self, first: Factors, all: &Training, run: &Run) -> Result<Factors> {
                self.recipe().fit(all, Some(first.lambda), run)
            }

            fn load(&self, saved: &Reader, shape: Shape) -> Result<Factors> {
                Factors::load($form, self.rank, saved, shape)
            }
        }
    };
}

model!(Pmf, "pmf", "Matrix factorisation", PLAIN, |_| Loss::Squared);
model!(BiasMf, "biasmf", "Matrix factorisation with biases", Form { biased: true, ..PLAIN }, |_| {
    Loss::Squared
});
model!(Nmf, "nmf", "Non-negative matrix factorisation", Form { non_negative: true, ..PLAIN }, |_| {
    Loss::Squared
});
model!(
    Cmf, "cmf", "Matrix factorisation with the Cauchy loss, which resists outliers",
    PLAIN, |this| Loss::Cauchy(this.gamma),
    /// The error, in the data's own unit, from which a row counts less. `None` takes the values'
    /// standard deviation.
    #[serde(with = "qoscast_core::auto")]
    gamma: Option<f32> = None
);
model!(
    Ntf,
    "ntf",
    "Non-negative factorisation of the user × service × time tensor",
    Form { timed: true, non_negative: true, ..PLAIN },
    |_| Loss::Squared
);
model!(
    WsPred, "wspred", "Tensor factorisation, drawn toward each pair's mean over time",
    Form { timed: true, ..PLAIN }, |this| Loss::Steadied(this.weight),
    /// Of the pull toward the pair's mean.
    weight: f32 = 1.0
);

impl Recipe {
    fn check(&self) -> Result<()> {
        within("rank", self.rank, 1..=500)?;
        within_if_set("lambda", self.lambda, 0.0..=1e20)?;
        within("epochs", self.epochs, 1..=100_000)?;
        match self.loss {
            Loss::Squared => Ok(()),
            Loss::Cauchy(gamma) => within_if_set("gamma", gamma, 1e-12..=1e15),
            Loss::Steadied(weight) => within("weight", weight, 0.0..=1000.0),
        }
    }

    fn check_size(&self, model: &str, shape: Shape, rows: usize) -> Result<()> {
        let cells = rows.min(pairs_at_most(shape, rows).saturating_mul(shape.slices));
        let vectors = shape.users + shape.services + occupied_at_most(shape, rows)[2];
        let bytes = cells as f64 * (32 + 12 * self.form.modes()) as f64 + 8.0 * (vectors * self.rank) as f64;
        check_memory(model, bytes, format_args!("{cells} values at rank {}", self.rank))
    }

    /// `chosen` is the [`Factors::lambda`] of an earlier fit.
    fn fit(&self, data: &Training, chosen: Option<f32>, run: &Run) -> Result<Factors> {
        let (form, slices) = (self.form, Slices::new(data));
        let offset = if form.biased { mean_value(data.rows) } else { 0.0 };
        let typical = typical_value(data.rows);
        let (cauchy, steadying) = match self.loss {
            Loss::Squared => (None, 0.0),
            Loss::Cauchy(gamma) => (Some(gamma.map_or(1.0, |gamma| gamma / data.scale)), 0.0),
            Loss::Steadied(weight) => (None, weight),
        };
        // Two squared errors are one, toward the weighted mean of their targets.
        let pairs = data.rows.chunk_by(|a, b| (a.user, a.service) == (b.user, b.service));
        let targets = pairs.flat_map(|pair| {
            let (pull, slices) = (steadying * mean_value(pair), &slices);
            pair.iter().map(move |row| {
                let value = (row.value + pull) / (1.0 + steadying) - offset;
                Row { time: slices.of(row.time) as u32, value, ..*row }
            })
        });
        let counts = [data.shape.users, data.shape.services, slices.len()];
        let problem = Problem::new(
            form,
            self.rank,
            cauchy,
            typical,
            &counts[..form.modes()],
            &targets.collect::<Vec<_>>(),
        );

        let solve = |lambda: f32| {
            // A bias has the unit of the values, so its penalty needs no converting.
            let penalty =
                Penalty { factors: lambda / (1.0 + steadying), biases: self.lambda.unwrap_or(lambda) };
            let vectors = problem.solve(penalty, self.epochs, run)?;
            let width = form.width(self.rank);
            Ok(Factors { vectors, width, slices: slices.clone(), offset, lambda })
        };
        // Each mode's entries take an equal root of the values' unit.
        let power = 2.0 / form.modes() as f32;
        if let Some(lambda) = chosen.or(self.lambda.map(|lambda| lambda / data.scale.powf(2.0 - power))) {
            return solve(lambda);
        }
        // Noise of unit size in the measured cells has about this largest singular value.
        let noise: f32 =
            counts[..2].iter().map(|&count| (data.rows.len() as f32 / count as f32).sqrt()).sum();
        let start = (0.5 * noise * cauchy.map_or(1.0, |scale| scale.min(1.0))).powf(power);
        climb(data, start, if form.timed { 3.0 } else { 1.5 }, start / 300.0..=start * 30.0, solve)
    }
}

/// A vector for each user, each service and, in a model with time, each slice.
pub struct Factors {
    vectors: Vec<Vec<f32>>,
    width: usize,
    slices: Slices,
    offset: f32,
    /// For the scaled values.
    lambda: f32,
}

impl Factors {
    fn load(form: Form, rank: usize, saved: &Reader, shape: Shape) -> Result<Self> {
        let (slices, width) = (Slices::load(saved, shape)?, form.width(rank));
        let counts = [shape.users, shape.services, slices.len()];
        let vectors =
            (0..form.modes()).map(|mode| saved.scope(mode).get_finite("vectors", &[counts[mode], width]));
        let [offset, lambda] = saved.get_json("offset_and_lambda")?;
        Ok(Self { vectors: vectors.collect::<Result<_>>()?, width, slices, offset, lambda })
    }

    fn vector(&self, mode: usize, index: usize) -> &[f32] {
        &self.vectors[mode][index * self.width..][..self.width]
    }
}

impl Predictor for Factors {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (cell, out) in cells.iter().zip(out) {
            let (user, service) = (self.vector(0, cell.user as usize), self.vector(1, cell.service as usize));
            *out = self.offset;
            *out += match self.vectors.len() {
                2 => dot(user, service),
                _ => user
                    .iter()
                    .zip(service)
                    .zip(self.vector(2, self.slices.of(cell.time)))
                    .map(|((u, s), t)| u * s * t)
                    .sum(),
            };
        }
    }

    fn save(&self, out: &mut Writer) {
        for (mode, vectors) in self.vectors.iter().enumerate() {
            out.scope(mode).put("vectors", vectors);
        }
        self.slices.save(out);
        out.put_json("offset_and_lambda", &[self.offset, self.lambda]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    fn assert_near(found: f32, expected: f32) {
        assert!((found / expected - 1.0).abs() < 0.01, "{found} is not {expected}");
    }

    /// The prediction for the first cell in the data's unit, where `sample` holds halved values.
    fn from_halved<E: Estimator>(sample: &Sample, settings: &E) -> f32 {
        let model = settings.fit(&Training { scale: 2.0, ..sample.training() }, &Run::new(0)).unwrap();
        2.0 * Sample::ask(&model, 0, 0, 0)
    }

    #[test]
    fn pmf_takes_lambda_off_the_singular_value_in_the_datas_unit() {
        // (3, 4)ᵀ (6, 8) has the singular value 50.
        let halved = Sample::matrix(&[[9.0, 12.0], [12.0, 16.0]]);
        assert_near(
            from_halved(&halved, &Pmf { rank: 3, lambda: Some(10.0), epochs: 100 }),
            18.0 * 40.0 / 50.0,
        );
    }

    #[test]
    fn ntf_reads_lambda_in_the_datas_unit() {
        // One cell of 9 with three factors x: (9 − x³) x² = lambda x holds at x = 2 for lambda 2.
        let halved = Sample::matrix(&[[4.5]]);
        assert_near(from_halved(&halved, &Ntf { rank: 1, lambda: Some(2.0), epochs: 500 }), 8.0);
    }

    #[test]
    fn biases_shrink_as_ridge_regression_does() {
        // Around the mean of 5, the first user's bias is 2 × −2 / (2 + 6), and the service's half that.
        let sample = Sample::matrix(&[[2.0, 4.0], [6.0, 8.0]]);
        let model = sample.fit(&BiasMf { rank: 1, lambda: Some(6.0), epochs: 100 });
        assert_near(Sample::ask(&model, 0, 0, 0), 5.0 - 0.5 - 0.25);
    }

    #[test]
    fn nmf_has_no_negative_entry_where_pmf_has() {
        let sample = Sample::matrix(&[[9.0, 1.0, 5.0], [1.0, 9.0, 1.0], [1.0, 1.0, 9.0]]);
        let negative = |model: Factors| model.vectors.iter().flatten().any(|&entry| entry < 0.0);
        assert!(negative(sample.fit(&Pmf { rank: 2, lambda: Some(0.1), epochs: 50 })));
        assert!(!negative(sample.fit(&Nmf { rank: 2, lambda: Some(0.1), epochs: 50 })));
    }

    #[test]
    fn cmf_ignores_an_outlier() {
        let sample = Sample::from_fn([6, 6, 1], |u, s, _| {
            Some(if u + s == 0 { 500.0 } else { ((1 + u) * (2 + s)) as f32 })
        });
        let model = sample.fit(&Cmf { rank: 1, lambda: Some(0.001), epochs: 100, gamma: Some(1.0) });
        assert_near(Sample::ask(&model, 0, 0, 0), 2.0);
    }

    #[test]
    fn wspred_meets_the_pairs_mean_by_its_weight() {
        let sample = Sample::from_fn([1, 1, 2], |_, _, time| Some([2.0, 10.0][time as usize]));
        let model = sample.fit(&WsPred { rank: 1, lambda: Some(0.0), epochs: 20, weight: 3.0 });
        assert_near(Sample::ask(&model, 0, 0, 0), (2.0 + 3.0 * 6.0) / 4.0);
    }
}

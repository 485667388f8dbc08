//! Collaborative filtering by Pearson correlation: UPCC, IPCC, their blend UIPCC, and LACF.

mod matrix;
mod similarities;

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Error, Estimator, Predictor, Reader, Result, Row, Run, Settings, Shape, Side, Training, Writer,
};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{check_memory, occupied_at_most, pairs_at_most, within_if_set};
use crate::groups::Groups;
use matrix::Matrix;

const USUAL_NEIGHBOURS: usize = 10;
const WEIGHT_STEPS: u8 = 20;

pub type Upcc = OneSided<true>;
pub type Ipcc = OneSided<false>;
pub type Uipcc = Blended<false>;
pub type Lacf = Blended<true>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OneSided<const OF_USER: bool> {
    pub neighbours: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blended<const NEARBY: bool> {
    pub neighbours: usize,
    /// The share of the users' estimate. `None` chooses it on held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub weight: Option<f32>,
}

impl<const OF_USER: bool> OneSided<OF_USER> {
    fn blend(&self) -> Uipcc {
        Blended { neighbours: self.neighbours, weight: Some(if OF_USER { 1.0 } else { 0.0 }) }
    }
}

impl<const OF_USER: bool> Default for OneSided<OF_USER> {
    fn default() -> Self {
        Self { neighbours: USUAL_NEIGHBOURS }
    }
}

impl<const OF_USER: bool> Settings for OneSided<OF_USER> {
    const NAME: &'static str = if OF_USER { "upcc" } else { "ipcc" };
    const SUMMARY: &'static str =
        if OF_USER { "The most correlated users" } else { "The most correlated services" };

    fn check(&self) -> Result<()> {
        self.blend().check()
    }
}

impl<const OF_USER: bool> Estimator for OneSided<OF_USER> {
    type Fitted = Neighbourhood;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        check_similarities(Self::NAME, [OF_USER, !OF_USER], shape, rows)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Neighbourhood> {
        self.blend().fit(data, run)
    }

    fn refit(&self, first: Neighbourhood, all: &Training, run: &Run) -> Result<Neighbourhood> {
        self.blend().refit(first, all, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Neighbourhood> {
        self.blend().load(saved, shape)
    }
}

impl<const NEARBY: bool> Default for Blended<NEARBY> {
    fn default() -> Self {
        Self { neighbours: USUAL_NEIGHBOURS, weight: None }
    }
}

impl<const NEARBY: bool> Settings for Blended<NEARBY> {
    const NAME: &'static str = if NEARBY { "lacf" } else { "uipcc" };
    const SUMMARY: &'static str = match NEARBY {
        true => "Correlated users and services, from the same network or place first",
        false => "A blend of upcc and ipcc",
    };

    fn check(&self) -> Result<()> {
        within("neighbours", self.neighbours, 1..=100_000)?;
        within_if_set("weight", self.weight, 0.0..=1.0)
    }
}

fn check_similarities(model: &str, sides: [bool; 2], shape: Shape, rows: usize) -> Result<()> {
    let asked = occupied_at_most(shape, rows);
    let used = || Side::BOTH.into_iter().filter(|&side| sides[side as usize]);
    let similarities: f64 = used().map(|side| asked[side as usize] as f64 * shape.count(side) as f64).sum();
    let counts: Vec<String> = used().map(|side| format!("{} {}s", shape.count(side), side.noun())).collect();
    let bytes = 4.0 * similarities + 32.0 * pairs_at_most(shape, rows) as f64;
    check_memory(model, bytes, format_args!("the similarities of {}", counts.join(" and ")))
}

impl<const NEARBY: bool> Estimator for Blended<NEARBY> {
    type Fitted = Neighbourhood;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        check_similarities(Self::NAME, [true; 2], shape, rows)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Neighbourhood> {
        run.check()?;
        let matrix = Matrix::new(data.rows, data.shape, self.neighbours, NEARBY.then(|| Groups::new(data).0));
        let mut model =
            Neighbourhood { rows: data.rows.to_vec(), matrix, weight: self.weight.unwrap_or(0.5) };
        if self.weight.is_none() && !data.validation.is_empty() {
            model.weight = model.best_weight(data.validation, run)?;
        }
        Ok(model)
    }

    fn refit(&self, first: Neighbourhood, all: &Training, run: &Run) -> Result<Neighbourhood> {
        Self { weight: Some(first.weight), ..*self }.fit(all, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Neighbourhood> {
        let (users, services) =
            (saved.get_indices("users", shape.users)?, saved.get_indices("services", shape.services)?);
        let values = saved.get_finite("values", &[users.len()])?;
        if services.len() != users.len() {
            return Err(Error::damaged("its rows are incomplete"));
        }
        let rows = users.into_iter().zip(services).zip(values);
        let rows: Vec<Row> =
            rows.map(|((user, service), value)| Row { user, service, time: 0, value }).collect();
        let groups = NEARBY.then(|| Groups::load(&saved.scope("groups"), shape)).transpose()?;
        let matrix = Matrix::new(&rows, shape, self.neighbours, groups);
        Ok(Neighbourhood { rows, matrix, weight: saved.get_json("weight")? })
    }
}

/// The training rows, from which every answer is worked out when it is asked for.
pub struct Neighbourhood {
    rows: Vec<Row>,
    matrix: Matrix,
    weight: f32,
}

fn blend(weight: f32, [by_users, by_services]: [f32; 2]) -> f32 {
    weight * by_users + (1.0 - weight) * by_services
}

impl Neighbourhood {
    /// The estimate from each side, or its stand-in.
    fn estimates(&self, cell: Cell, scratch: &mut Vec<(u32, f32)>) -> [f32; 2] {
        if self.matrix.groups.is_some() {
            return match Side::BOTH.map(|side| self.matrix.estimate(side, cell, scratch)) {
                [Some(by_users), Some(by_services)] => [by_users, by_services],
                [one, other] => [one.or(other).unwrap_or_else(|| self.matrix.nearby_mean(cell)); 2],
            };
        }
        Side::BOTH.map(|side| {
            let counts = [self.weight > 0.0, self.weight < 1.0][side as usize];
            let estimate = counts.then(|| self.matrix.estimate(side, cell, scratch)).flatten();
            estimate.unwrap_or(self.matrix.mean(side, cell.entity(side)))
        })
    }

    fn best_weight(&self, held_out: &[Row], run: &Run) -> Result<f32> {
        let task = run.task("choosing the weight", held_out.len() as u64);
        let estimates = (held_out.par_iter())
            .map_init(Vec::new, |scratch, row| task.advance(1).map(|()| self.estimates(row.cell(), scratch)))
            .collect::<Result<Vec<_>>>()?;
        let scored = (0..=WEIGHT_STEPS).map(|step| {
            let weight = f32::from(step) / f32::from(WEIGHT_STEPS);
            let errors =
                estimates.iter().zip(held_out).map(|(&both, row)| (blend(weight, both) - row.value).abs());
            (errors.map(f64::from).sum::<f64>(), weight)
        });
        Ok(scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(self.weight, |(_, weight)| weight))
    }
}

impl Predictor for Neighbourhood {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        let mut scratch = Vec::new();
        for (&cell, out) in cells.iter().zip(out) {
            *out = blend(self.weight, self.estimates(cell, &mut scratch));
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put("users", &self.rows.iter().map(|row| row.user).collect::<Vec<_>>());
        out.put("services", &self.rows.iter().map(|row| row.service).collect::<Vec<_>>());
        out.put("values", &self.rows.iter().map(|row| row.value).collect::<Vec<_>>());
        out.put_json("weight", &self.weight);
        if let Some(groups) = &self.matrix.groups {
            groups.save(&mut out.scope("groups"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    /// User 0 deviates from its mean of 2 by (−1, 1). On those services user 1 deviates by (−2, 0),
    /// a correlation of √½, and user 2 by (−2, 1), one of √0.9. User 3 runs against user 0, and
    /// user 4 shares one service only. On the last service, users 1 and 2 deviate by 2 and 1.
    const VALUES: [[f32; 3]; 5] =
        [[1.0, 3.0, 0.0], [1.0, 3.0, 5.0], [2.0, 5.0, 5.0], [9.0, 1.0, 8.0], [1.0, 0.0, 9.0]];

    fn assert_near(found: f32, expected: f32) {
        assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
    }

    #[test]
    fn users_are_weighed_by_their_positive_correlation() {
        let sample = Sample::matrix(&VALUES);
        let (first, second) = (0.5_f32.sqrt(), 0.9_f32.sqrt());
        assert_near(
            Sample::ask(&sample.fit(&Upcc::default()), 0, 2, 0),
            2.0 + (2.0 * first + second) / (first + second),
        );
        assert_near(Sample::ask(&sample.fit(&Upcc { neighbours: 1 }), 0, 2, 0), 3.0);
    }

    #[test]
    fn ipcc_is_upcc_on_the_transpose() {
        let turned = Sample::matrix(&[0, 1, 2].map(|service| VALUES.map(|line| line[service])));
        assert_near(Sample::ask(&turned.fit(&Ipcc { neighbours: 1 }), 2, 0, 0), 3.0);
    }

    #[test]
    fn lacf_prefers_a_weaker_neighbour_in_the_same_place() {
        let sample = Sample::matrix(&VALUES).with_attributes(&[("country", &["a", "a", "b", "b", "b"])], &[]);
        assert_near(Sample::ask(&sample.fit(&Lacf { neighbours: 1, weight: Some(1.0) }), 0, 2, 0), 4.0);
    }

    #[test]
    fn the_weight_is_chosen_on_held_out_rows() {
        let mut sample = Sample::matrix(&VALUES);
        let by_users = Sample::ask(&sample.fit(&Upcc::default()), 0, 2, 0);
        let by_services = Sample::ask(&sample.fit(&Ipcc::default()), 0, 2, 0);
        sample.validation.push(Row {
            user: 0,
            service: 2,
            time: 0,
            value: 0.8 * by_users + 0.2 * by_services,
        });
        assert_eq!(sample.fit(&Uipcc::default()).weight, 0.8);
    }

    #[test]
    fn only_the_side_in_use_limits_the_size() {
        let shape = Shape { users: 1_000_000, services: 10_000, slices: 1 };
        assert!(Ipcc::default().check_size(shape, 20_000_000).is_ok());
        let message = Upcc::default().check_size(shape, 20_000_000).unwrap_err().to_string();
        assert!(message.contains("4000.6 GB") && message.contains("1000000 users"), "{message}");
    }
}

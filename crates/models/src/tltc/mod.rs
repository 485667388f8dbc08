//! TLTC: completion of the user × service × time tensor by its truncated nuclear norm.

mod admm;
mod shrink;

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Error, Estimator, Input, Predictor, Reader, Result, Run, Settings, Shape, Side, Training, Writer,
};
use serde::{Deserialize, Serialize};

use crate::common::{Slices, check_memory, climb, occupied_at_most, within_if_set};
use admm::Tensor;

const USUAL_GAMMA: f32 = 0.01;
/// The first threshold as a share of the norm of the measured values, where rho is `auto`.
const FIRST_THRESHOLD: f64 = 0.6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tltc {
    /// The share of each unfolding's singular values that is not reduced. `None` chooses it on
    /// held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub gamma: Option<f32>,
    /// The first penalty, for values in the data's own unit. `None` derives it from the values.
    #[serde(with = "qoscast_core::auto")]
    pub rho: Option<f32>,
    pub epochs: usize,
}

impl Default for Tltc {
    fn default() -> Self {
        Self { gamma: Some(USUAL_GAMMA), rho: None, epochs: 50 }
    }
}

impl Settings for Tltc {
    const NAME: &'static str = "tltc";
    const SUMMARY: &'static str = "Low-rank completion of the user × service × time tensor";

    fn fast() -> Self {
        Self { epochs: 30, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within_if_set("gamma", self.gamma, 0.0..=1.0)?;
        within_if_set("rho", self.rho, 1e-20..=1e10)?;
        within("epochs", self.epochs, 1..=10_000)
    }
}

/// Where the cells lie in a tensor of only those users, services and slices that have rows.
struct Layout {
    /// Indexed by [`Side`], then by entity.
    places: [Vec<u32>; 2],
    slices: Slices,
    /// Rising.
    sides: [usize; 3],
    /// Of a user, a service and a slice.
    strides: [usize; 3],
}

impl Layout {
    fn new(places: [Vec<u32>; 2], slices: Slices) -> Self {
        let count = |side: usize| places[side].iter().max().map_or(1, |&last| last as usize + 1);
        let counts = [count(0), count(1), slices.len()];
        let mut axes = [0, 1, 2];
        axes.sort_by_key(|&axis| counts[axis]);
        let sides = axes.map(|axis| counts[axis]);
        let mut strides = [1; 3];
        (strides[axes[0]], strides[axes[1]]) = (sides[1] * sides[2], sides[2]);
        Self { places, slices, sides, strides }
    }

    fn of(data: &Training) -> Self {
        let places = Side::BOTH.map(|side| {
            let mut places = vec![0; data.shape.count(side)];
            data.rows.iter().for_each(|row| places[row.entity(side) as usize] = 1);
            let mut count = 0_u32;
            for place in &mut places {
                count += *place;
                *place = count.saturating_sub(1);
            }
            places
        });
        Self::new(places, Slices::new(data))
    }

    fn index(&self, cell: Cell) -> usize {
        let [user, service] =
            Side::BOTH.map(|side| self.places[side as usize][cell.entity(side) as usize] as usize);
        user * self.strides[0] + service * self.strides[1] + self.slices.of(cell.time) * self.strides[2]
    }
}

/// The completed tensor.
pub struct Completed {
    layout: Layout,
    values: Vec<f32>,
    gamma: f32,
}

impl Tltc {
    fn complete(&self, data: &Training, gamma: f32, run: &Run) -> Result<Completed> {
        let layout = Layout::of(data);
        let size = layout.sides.iter().product();
        let mut tensor = Tensor { sides: layout.sides, values: vec![0.0; size], missing: vec![true; size] };
        for row in data.rows {
            let index = layout.index(row.cell());
            (tensor.values[index], tensor.missing[index]) = (row.value, false);
        }
        let threshold = match self.rho {
            Some(rho) => 1.0 / (3.0 * f64::from(rho) * f64::from(data.scale)),
            None => {
                FIRST_THRESHOLD * data.rows.iter().map(|row| f64::from(row.value).powi(2)).sum::<f64>().sqrt()
            }
        };
        if data.rows.len() < size {
            admm::complete(&mut tensor, gamma, threshold, self.epochs, run)?;
            let untouched =
                tensor.values.iter().zip(&tensor.missing).all(|(&value, &missing)| !missing || value == 0.0);
            if untouched && self.rho.is_some() {
                return Err(Error::data(
                    "rho is so small for these values that tltc filled in only zeros; \
                     raise rho or epochs, or set rho=auto",
                ));
            }
        }
        Ok(Completed { layout, values: tensor.values, gamma })
    }
}

impl Estimator for Tltc {
    type Fitted = Completed;
    const COSTLY_REFIT: bool = true;
    const INPUT: Input = Input::Cells;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        let mut sides = occupied_at_most(shape, rows);
        let what = format!("a tensor of {} users × {} services × {} slices", sides[0], sides[1], sides[2]);
        sides.sort_unstable();
        let cells: f64 = sides.iter().map(|&side| side as f64).product();
        let modes = admm::modes(sides);
        let copies = 1 + modes.len() + usize::from(self.gamma.is_none());
        let squares: f64 = modes.iter().map(|&mode| (admm::smaller_side(sides, mode) as f64).powi(2)).sum();
        check_memory(Self::NAME, cells * (4 * copies + 1) as f64 + 48.0 * squares, what)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Completed> {
        match self.gamma {
            Some(gamma) => self.complete(data, gamma, run),
            None => climb(data, 2.5 * USUAL_GAMMA, 2.0, 0.003..=0.5, |gamma| self.complete(data, gamma, run)),
        }
    }

    fn refit(&self, first: Completed, all: &Training, run: &Run) -> Result<Completed> {
        let gamma = first.gamma;
        drop(first);
        self.complete(all, gamma, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Completed> {
        let [users, services] = Side::BOTH.map(|side| saved.get_shaped(side.noun(), &[shape.count(side)]));
        let layout = Layout::new([users?, services?], Slices::load(saved, shape)?);
        let values = saved.get_finite("values", &layout.sides)?;
        Ok(Completed { layout, values, gamma: saved.get_json("gamma")? })
    }
}

impl Predictor for Completed {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (&cell, out) in cells.iter().zip(out) {
            *out = self.values[self.layout.index(cell)];
        }
    }

    fn save(&self, out: &mut Writer) {
        for side in Side::BOTH {
            out.put(side.noun(), &self.layout.places[side as usize]);
        }
        self.layout.slices.save(out);
        out.put_json("gamma", &self.gamma);
        out.put("values", &self.values);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    /// Rank one, with a quarter of the cells and all of slice 2 missing.
    fn sample(users: usize, services: usize, slices: usize) -> Sample {
        Sample::from_fn([users, services, slices], |u, s, t| {
            (t != 2 && (u + 2 * s + 3 * t) % 4 != 1).then_some(((1 + u) * (2 + s) * (3 + t)) as f32 / 100.0)
        })
    }

    #[test]
    fn an_empty_slice_repeats_the_one_before() {
        let model = sample(6, 9, 5).fit(&Tltc { epochs: 150, ..Tltc::default() });
        let [before, empty] = [1, 2].map(|time| Sample::ask(&model, 2, 0, time));
        assert!((before - 0.24).abs() < 0.01, "{before}");
        assert_eq!(before, empty);
    }

    #[test]
    fn a_mode_of_size_one_leaves_a_matrix() {
        let model = sample(1, 12, 9).fit(&Tltc { epochs: 150, ..Tltc::default() });
        assert!((Sample::ask(&model, 0, 1, 1) - 0.12).abs() < 0.01);
    }

    #[test]
    fn a_rho_that_fills_in_nothing_is_refused() {
        let settings = Tltc { rho: Some(1e-12), ..Tltc::default() };
        let error = settings.fit(&sample(6, 9, 5).training(), &Run::new(0)).err().unwrap();
        assert!(error.to_string().contains("raise rho"));
    }

    #[test]
    fn a_huge_tensor_is_refused_with_its_size() {
        let shape = Shape { users: 1_000_000, services: 10_000, slices: 1 };
        let message = Tltc::default().check_size(shape, 20_000_000).unwrap_err().to_string();
        assert!(message.contains("94.8 GB") && message.contains("variational"), "{message}");
    }
}

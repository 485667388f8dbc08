//! A network's parameters: their layout, first values and storage.

use qoscast_core::{Reader, Result, Rng, Writer};
use rand::RngExt;

use crate::array::Array;

/// Names one parameter matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(pub usize);

/// How a parameter starts.
#[derive(Clone, Copy)]
pub enum Start {
    Constant(f32),
    /// Uniform within plus and minus this.
    Within(f32),
}

impl Start {
    /// For the weights of a layer with so many inputs.
    pub fn fan_in(inputs: usize) -> Self {
        Self::Within((inputs as f32).sqrt().recip())
    }
}

/// The parameters that a network asks for. Fitting draws them and loading reads them.
#[derive(Default)]
pub struct Plan(Vec<([usize; 2], Start)>);

impl Plan {
    pub fn add(&mut self, rows: usize, columns: usize, start: Start) -> Id {
        self.0.push(([rows, columns], start));
        Id(self.0.len() - 1)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn draw(&self, rng: &mut Rng) -> Weights {
        let arrays = self.0.iter().map(|&([rows, columns], start)| {
            let values = (0..rows * columns).map(|_| match start {
                Start::Constant(value) => value,
                Start::Within(bound) => bound * (2.0 * rng.random::<f32>() - 1.0),
            });
            Array::new(values.collect(), columns)
        });
        Weights(arrays.collect())
    }

    pub fn load(&self, saved: &Reader) -> Result<Weights> {
        let arrays = (self.0.iter().enumerate())
            .map(|(index, (shape, _))| load_array(saved, &index.to_string(), *shape));
        Ok(Weights(arrays.collect::<Result<_>>()?))
    }
}

pub fn load_array(saved: &Reader, name: &str, shape: [usize; 2]) -> Result<Array> {
    Ok(Array::new(saved.get_finite(name, &shape)?, shape[1]))
}

/// Indexed by [`Id`].
#[derive(Clone)]
pub struct Weights(pub Vec<Array>);

impl Weights {
    pub fn save(&self, out: &mut Writer) {
        for (index, array) in self.0.iter().enumerate() {
            out.put(&index.to_string(), array.values());
        }
    }
}

impl std::ops::Index<Id> for Weights {
    type Output = Array;

    fn index(&self, id: Id) -> &Array {
        &self.0[id.0]
    }
}

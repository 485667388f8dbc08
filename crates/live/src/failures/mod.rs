//! The chance that a probe fails in ordinary times.

mod usual;
mod weights;

use qoscast_core::{Error, Reader, Result, World, Writer};

use crate::Clock;
use crate::causes::Causes;
use crate::nearby::Held;
use usual::UsualRates;
use weights::Weights;

/// The pair's own record, shrunk toward what is usual for pairs like it.
pub(crate) struct FailureModel {
    usual: UsualRates,
    weights: Weights,
}

impl FailureModel {
    pub fn fit(world: &World, clock: &Clock, causes: &Causes) -> Self {
        let usual = UsualRates::fit(world, causes);
        Self { weights: Weights::fit(world, clock, causes, &usual), usual }
    }

    pub fn rate(&self, world: &World, clock: &Clock, ends: [u32; 2], samples: &[Held], time: i64) -> f32 {
        self.weights.rate(samples, time, clock, self.usual.of(world, ends))
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("memory", &self.weights);
        self.usual.save(out);
    }

    pub fn load_format_1(saved: &Reader, world: &World) -> Result<Self> {
        Ok(Self {
            usual: UsualRates::load_format_1(saved)?,
            weights: Weights::of_format_1(world.timeline.is_some()),
        })
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let weights: Weights = saved.get_json("memory")?;
        match weights.is_valid() {
            true => Ok(Self { usual: UsualRates::load(saved, world)?, weights }),
            false => Err(Error::damaged("its failure rates are not valid")),
        }
    }
}

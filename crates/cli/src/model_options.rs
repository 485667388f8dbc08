//! The options that choose a model's settings, and the direction of its values.

use clap::{Args, ValueEnum};
use qoscast::core::settings::parse_assignment;
use qoscast::{Better, ModelSpec, Preset, Result};

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum PresetName {
    #[default]
    Default,
    Fast,
}

#[derive(Args, Debug)]
pub struct ModelOptions {
    /// A named set of settings
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    preset: PresetName,
    /// Change one setting; `qoscast models NAME` lists them
    #[arg(long = "set", value_name = "KEY=VALUE")]
    changes: Vec<String>,
}

impl ModelOptions {
    pub fn specs(&self, names: &[String]) -> Result<Vec<ModelSpec>> {
        let changes = self.changes.iter().map(|text| parse_assignment(text)).collect::<Result<Vec<_>>>()?;
        let preset = match self.preset {
            PresetName::Default => Preset::Default,
            PresetName::Fast => Preset::Fast,
        };
        ModelSpec::several(names, preset, &changes)
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Direction {
    Lower,
    Higher,
}

impl From<Direction> for Better {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Lower => Self::Lower,
            Direction::Higher => Self::Higher,
        }
    }
}

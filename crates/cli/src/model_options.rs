//! The options that choose a model's settings.

use clap::Args;
use qoscast::core::settings::parse_assignment;
use qoscast::request::one_of;
use qoscast::{ModelSpec, Preset, Result};

#[derive(Args, Debug)]
pub struct ModelOptions {
    /// A named set of settings
    #[arg(long, default_value = "default", ignore_case = true)]
    #[arg(value_parser = one_of([("default", Preset::Default), ("fast", Preset::Fast)]))]
    preset: Preset,
    /// Change one setting; `qoscast models NAME` lists them
    #[arg(long = "set", value_name = "KEY=VALUE")]
    changes: Vec<String>,
}

impl ModelOptions {
    pub fn specs(&self, names: &[String]) -> Result<Vec<ModelSpec>> {
        let changes = self.changes.iter().map(|text| parse_assignment(text)).collect::<Result<Vec<_>>>()?;
        ModelSpec::several(names, self.preset, &changes)
    }
}

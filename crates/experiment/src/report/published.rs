//! The figures that the papers report.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::block::Block;
use crate::disturb::{Noise, NoiseKind};
use crate::holdout::Holdout;
use crate::keys::reference;
use crate::metric::Metric;
use crate::study::Condition;

const TABLES: &str = include_str!("../../../../suites/reference/published.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub source: String,
    #[serde(default)]
    pub caution: String,
    protocol: String,
    data: String,
    /// They cannot be compared with ours, so they get a table of their own.
    #[serde(default)]
    pub apart: bool,
    pub noise: Option<Noise>,
    densities: Vec<f64>,
    /// By model and density: MAE and RMSE.
    pub figures: BTreeMap<String, Vec<[f64; 2]>>,
}

impl Published {
    /// The table that has the block's protocol and data, if the study asks for it.
    pub fn matching(block: &Block) -> Option<Self> {
        let Block { study, data, .. } = block;
        let mut all: BTreeMap<String, Vec<Self>> = reference(TABLES);
        all.remove("table").filter(|_| study.published && data.public)?.into_iter().find(|table| {
            study.protocol.name.as_ref() == Some(&table.protocol)
                && table.data == data.name
                && table.noise.map(|noise| noise.kind)
                    == study.noise.filter(|&kind| kind == NoiseKind::Outliers)
        })
    }

    pub fn conditions(&self) -> impl Iterator<Item = Condition> {
        self.densities.iter().map(|&share| Condition { holdout: Holdout::Density(share), noise: self.noise })
    }

    pub fn figure(&self, model: &str, condition: &Condition, metric: &Metric) -> Option<f64> {
        let density = self.conditions().position(|own| own == *condition)?;
        let column = Metric::usual().iter().position(|own| own == metric)?;
        Some(self.figures.get(model)?.get(density)?[column])
    }
}

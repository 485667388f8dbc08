//! The figures that the papers report.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Metric;
use crate::study::Condition;
use crate::suite::reference;
use crate::{Block, NoiseKind};

const TABLES: &str = include_str!("../../../../suites/reference/published.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Published {
    pub source: String,
    #[serde(default)]
    pub caution: String,
    protocol: String,
    data: String,
    /// Figures on disturbed data are quoted apart from ours: the disturbance is not the same one.
    pub noise: Option<NoiseKind>,
    pub densities: Vec<f64>,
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
                && table.noise == study.noise.filter(|&kind| kind == NoiseKind::Outliers)
        })
    }

    pub fn figure(&self, model: &str, condition: &Condition, metric: &Metric) -> Option<f64> {
        let density =
            self.densities.iter().position(|&own| own == condition.density && condition.noise.is_none())?;
        let column = Metric::usual().iter().position(|own| own == metric)?;
        Some(self.figures.get(model)?.get(density)?[column])
    }
}

use qoscast::registry::{Entry, MODELS, find};
use qoscast::{Preset, Result};
use serde_json::Value;

use super::inspect_model::plain;
use crate::output::{print, print_json, table};

/// List the models, or the settings of one
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast models
  qoscast models variational")]
pub struct Models {
    /// Show this model's settings
    name: Option<String>,
    /// Write JSON
    #[arg(long)]
    json: bool,
}

impl Models {
    pub fn run(self) -> Result<()> {
        match (self.name.as_deref().map(find).transpose()?, self.json) {
            (None, true) => print_json(&MODELS.iter().map(Entry::describe).collect::<Result<Vec<_>>>()?),
            (None, false) => {
                print(&table(&Vec::from_iter(MODELS.iter().map(|e| vec![e.name.into(), e.summary.into()]))))
            }
            (Some(entry), true) => print_json(&entry.describe()?),
            (Some(entry), false) => {
                let (default, fast) = (entry.settings(Preset::Default)?, entry.settings(Preset::Fast)?);
                let show = |value: &Value| if value.is_null() { "none".into() } else { plain(value) };
                let settings = default.as_object().into_iter().flatten();
                let mut rows = vec![["setting", "default", "fast"].map(String::from).to_vec()];
                rows.extend(settings.map(|(key, value)| vec![key.clone(), show(value), show(&fast[key])]));
                let settings = if rows.len() > 1 { table(&rows) } else { "It has no settings.\n".into() };
                print(&format!("{}: {}\n\n{settings}", entry.name, entry.summary))
            }
        }
    }
}

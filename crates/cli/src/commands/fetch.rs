use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qoscast::io::PublicData;
use qoscast::{Result, Run};

use crate::output::print;

/// Download a public data set, and print its folder and its credit
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast fetch wsdream1
  qoscast evaluate wsdream1 --density 0.05")]
pub struct Fetch {
    /// WS-DREAM's matrices (1) or its time series (2)
    #[arg(value_parser = PossibleValuesParser::new(PublicData::ALL.map(PublicData::name))
        .try_map(|name| PublicData::named(&name).ok_or("unknown data set")))]
    name: PublicData,
    /// Unpack here [default: the user's cache, where commands find it by its name]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Download the zip archive from a mirror
    #[arg(long)]
    url: Option<String>,
}

impl Fetch {
    pub fn run(self, run: &Run) -> Result<()> {
        let data = self.name;
        let folder = self.output.map_or_else(|| data.cache_folder(), Ok)?;
        let downloaded = data.fetch(&self.url.unwrap_or_else(|| data.url()), &folder, run)?;
        let [users, services, _] = data.shape();
        let state = if downloaded { "is ready" } else { "was already here" };
        run.notice(format!("{} {state}: {users} users x {services} services", data.name()));
        print(&format!("{}\n{}\n", folder.display(), data.credit()))
    }
}

use std::io::Read;
use std::path::{Path, PathBuf};

use qoscast::route::Request;
use qoscast::{Error, Result, Run};

use crate::data_options::{DataOptions, listed_services};
use crate::destination;
use crate::output::{TextOutput, percent};

const LARGEST_PREVIOUS: u64 = 256 << 20;

/// Write a user's or a group's best services as a load balancer's weights and backups
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast route model.qos --user u1 --format haproxy
  qoscast route model.qos --group region=eu --format nginx --previous upstream.conf -o upstream.conf")]
pub struct Route {
    /// A model file from `qoscast fit`
    model: PathBuf,
    #[command(flatten)]
    request: Request,
    /// Choose only among the services in this file, whose further columns are attributes
    #[arg(long, value_name = "FILE")]
    candidates: Option<PathBuf>,
    /// The last answer, in any format; noise then moves no traffic
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,
    /// Write here. It may be the file of --previous, which then need not exist yet
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    data: DataOptions,
}

impl Route {
    pub fn run(self, run: &Run) -> Result<()> {
        let file = self.output.as_deref().filter(|&path| path != "-");
        if let Some(file) = file {
            let inputs = self.candidates.iter().chain([&self.model]).map(PathBuf::as_path);
            destination::check_table(file, inputs.chain(self.data.attribute_files()))?;
        }
        let previous = self.previous.as_deref().filter(|&path| path.exists() || Some(path) != file);
        let previous = previous.map(read_previous).transpose()?;
        let mut model = self.data.load_model_with_newer_attributes(&self.model, run)?;
        let candidates = listed_services(self.candidates.as_deref(), &mut model, run)?;
        let request = Request { candidates, previous, ..self.request };
        let route = model.route(&request, run)?;
        if let Some(moved) = route.moved.filter(|&moved| moved > 0.0) {
            run.notice(format!("{} of the traffic moves", percent(moved)));
        }
        let mut out = TextOutput::create(file)?;
        out.write(&route.text())?;
        out.finish()
    }
}

fn read_previous(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(&destination::inputs([path])[0])
        .and_then(|file| file.take(LARGEST_PREVIOUS).read_to_string(&mut text));
    match read.map_err(Error::io("read", path))? as u64 {
        0 => Err(Error::data(format!(
            "{} is empty, as after a `>` to it; to replace the previous answer, name it with -o",
            path.display()
        ))),
        LARGEST_PREVIOUS => {
            Err(Error::limit(format!("{} is too large for an answer of route", path.display())))
        }
        _ => Ok(text),
    }
}

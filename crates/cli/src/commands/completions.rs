use clap::CommandFactory;
use clap_complete::Shell;
use qoscast::Result;

use crate::Cli;
use crate::output::print;

/// Write the script that lets a shell complete commands and options
#[derive(clap::Args)]
#[command(after_help = "Example:
  qoscast completions bash > ~/.local/share/bash-completion/completions/qoscast
  qoscast completions fish > ~/.config/fish/completions/qoscast.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        // The generator panics where it cannot write, as to a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "qoscast", &mut script);
        print(&String::from_utf8_lossy(&script))
    }
}

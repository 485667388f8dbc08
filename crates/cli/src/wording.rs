//! The library's messages in the command's terms.

use qoscast::core::{Action, Argument, Parameter, Term};

fn flag(parameter: Parameter) -> String {
    match parameter {
        Parameter::Headers => "header".into(),
        Parameter::DataFolder => "data".into(),
        _ => parameter.name().replace('_', "-"),
    }
}

/// The user's text as one word that can be pasted into a shell.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-.,=:/%@+".contains(c));
    if is_plain && !text.is_empty() { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub fn as_flags(term: &Term) -> Option<String> {
    Some(match term {
        Term::Parameter(parameter, None) => format!("--{}", flag(*parameter)),
        Term::Parameter(parameter, Some(Argument::Text(text) | Argument::Number(text))) => {
            format!("--{} {}", flag(*parameter), shell_word(text))
        }
        Term::Action(Action::Fit) => "run `qoscast fit`".into(),
        Term::Action(Action::Convert(path)) => format!("run `qoscast fit {0} -o {0}`", shell_word(path)),
        Term::Action(Action::Fetch(name)) => format!("run `qoscast fetch {}`", shell_word(name)),
        Term::Action(Action::ListModels) => "run `qoscast models NAME`".into(),
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_parameter_is_a_flag_of_some_command() {
        let cli = crate::Cli::command();
        let arguments = cli.get_subcommands().flat_map(clap::Command::get_arguments);
        let flags = Vec::from_iter(arguments.filter_map(clap::Arg::get_long));
        for &parameter in Parameter::ALL {
            assert!(flags.contains(&flag(parameter).as_str()), "{parameter:?}");
        }
    }

    #[test]
    fn a_value_stays_one_word_in_a_shell() {
        let worded = as_flags(&Parameter::Where.with("cost=$5 o'clock"));
        assert_eq!(worded.as_deref(), Some(r"--where 'cost=$5 o'\''clock'"));
    }
}

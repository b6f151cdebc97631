//! Adds each option's defaults, by format, to the help of the commands that change a table.

use clap::{Arg, Command};
use lakeward_model::{ActionKind, defaults};

pub(in crate::cli) fn with_defaults(mut program: Command) -> Command {
    for action in ActionKind::ALL.into_iter().filter(|action| action.is_change()) {
        let Some(command) = program.find_subcommand_mut(action.name()) else { continue };
        *command = std::mem::take(command).mut_args(|argument| with_default(action, argument));
    }
    program
}

fn with_default(action: ActionKind, argument: Arg) -> Arg {
    let option = argument.get_long().unwrap_or_default().replace('-', "_");
    let Some(default) = defaults::everywhere(action, &option) else { return argument };
    let help = argument.get_help().map(|help| format!("{help} ")).unwrap_or_default();
    argument.help(format!("{help}[default: {default}]"))
}

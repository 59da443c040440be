//! Reads the command line. A mistake in it is worded as any other error is, and ends in a hint.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind as Mistake};
use clap::{Arg, Command, Parser};
use keyfold_types::{Error, ErrorKind, Result, did_you_mean};

/// What each command's help ends with.
const EXAMPLES: [(&str, &str); 6] = [
    (
        "keyfold",
        "keyfold run --memory-limit 2GiB job.py\n\
         keyfold sql \"select country, count(*) from 'events/*.parquet' group by all\"",
    ),
    (
        "run",
        "keyfold run job.py --date 2024-03-01\n\
         keyfold run --memory-limit 512MiB --report job.html job.py",
    ),
    ("serve", "keyfold serve --port 15002 --memory-limit 8GiB"),
    (
        "sql",
        "keyfold sql \"select shop, sum(amount) from 'sales.csv' group by shop\"\n\
         keyfold sql --file report.sql --output report.parquet",
    ),
    (
        "scheduler",
        "KEYFOLD_CLUSTER_TOKEN=$secret keyfold scheduler --host 0.0.0.0",
    ),
    (
        "executor",
        "KEYFOLD_CLUSTER_TOKEN=$secret keyfold executor --scheduler node1:50050 --host 0.0.0.0",
    ),
];

/// Those that people bring along from `spark-submit`.
const SUBMIT_FLAGS: [&str; 8] = [
    "--conf",
    "--deploy-mode",
    "--driver-memory",
    "--executor-memory",
    "--master",
    "--name",
    "--num-executors",
    "--py-files",
];

/// Exits if the line asks for the help or the version.
pub fn parse<T: Parser>(line: &[OsString]) -> Result<T> {
    let mut root = tidied(T::command()).mut_subcommands(tidied);
    let matches = root.try_get_matches_from_mut(line);
    let mistake = match matches.and_then(|matches| T::from_arg_matches(&matches)) {
        Ok(arguments) => return Ok(arguments),
        Err(mistake) => mistake,
    };
    if !mistake.use_stderr() || mistake.kind() == Mistake::DisplayHelpOnMissingArgumentOrSubcommand
    {
        mistake.exit()
    }
    let command = line.get(1).and_then(|name| root.find_subcommand(name));
    let hint = match command {
        Some(command) => hint_for(&mistake, command, line),
        None => hint_without_command(&mistake, &root),
    };
    let error = Error::new(ErrorKind::IllegalArgument, "USAGE", message(&mistake));
    Err(error.with_hint(hint))
}

fn tidied(command: Command) -> Command {
    let examples = examples(&command).map(|example| format!("\n  {example}"));
    let examples = format!("Examples:{}", examples.collect::<String>());
    // A variable that is set to nothing counts as unset, as it does for most programs.
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let tidy = |flag: Arg| match flag.get_env().map(OsString::from).is_some_and(is_empty) {
        true => flag.env(None),
        false => flag.hide_env_values(true),
    };
    let has_flags = !command.has_subcommands();
    command
        .mut_args(tidy)
        .next_line_help(has_flags)
        .after_help(&examples)
        // This makes --help put each flag's variable and default on lines of their own.
        .after_long_help(examples)
}

fn examples(command: &Command) -> impl Iterator<Item = &'static str> {
    let own = EXAMPLES.iter().filter(|it| it.0 == command.get_name());
    own.flat_map(|(_, examples)| examples.lines())
}

/// clap's first paragraph, as one sentence.
fn message(mistake: &clap::Error) -> String {
    let text = mistake.to_string();
    let lines = text.trim_start_matches("error: ").lines();
    let lines: Vec<&str> = lines
        .map(str::trim)
        .take_while(|it| !it.is_empty())
        .collect();
    let mut sentence = lines.join(" ").trim_end_matches('.').to_owned() + ".";
    sentence.get_mut(..1).map(str::make_ascii_uppercase);
    sentence
}

fn told(mistake: &clap::Error, kind: ContextKind) -> String {
    let value = mistake.get(kind);
    value.map(ToString::to_string).unwrap_or_default()
}

fn hint_without_command(mistake: &clap::Error, root: &Command) -> String {
    let word = told(mistake, ContextKind::InvalidSubcommand);
    let commands = root.get_subcommands().map(Command::get_name);
    if word.is_empty() {
        "The command comes first, and then its flags: keyfold run --threads 4 job.py".into()
    } else if word.ends_with(".py") {
        format!("To run a script: keyfold run {word}")
    } else if word.ends_with(".sql") || word.contains(' ') {
        "To run a query, put `sql` before it.".into()
    } else if let Some(command) = did_you_mean(&word, commands) {
        format!("Did you mean `keyfold {command}`?")
    } else {
        "`keyfold --help` lists the commands.".into()
    }
}

fn hint_for(mistake: &clap::Error, command: &Command, line: &[OsString]) -> String {
    let (name, culprit) = (command.get_name(), told(mistake, ContextKind::InvalidArg));
    let flag = culprit.split(' ').next().unwrap_or_default();
    let suggested = told(mistake, ContextKind::SuggestedArg);
    match mistake.kind() {
        Mistake::UnknownArgument if name == "run" && SUBMIT_FLAGS.contains(&flag) => format!(
            "Leave out spark-submit's {flag}. Settings go in the script's builder.config(), and \
             --memory-limit and --threads size the server."
        ),
        Mistake::UnknownArgument if !suggested.is_empty() => format!("Did you mean {suggested}?"),
        Mistake::UnknownArgument if name == "sql" && !flag.starts_with('-') => {
            "Put the whole query in double quotes.".into()
        }
        Mistake::MissingRequiredArgument => {
            format!("For example: {}", examples(command).next().unwrap_or(name))
        }
        _ => match variable_behind(flag, command, line) {
            Some(variable) => format!("The value comes from {variable}. Change that, or unset it."),
            None => format!("`keyfold {name} --help` describes the flags."),
        },
    }
}

/// The variable that gave `flag` its value, if one did.
fn variable_behind(flag: &str, command: &Command, line: &[OsString]) -> Option<String> {
    let long = flag.strip_prefix("--")?;
    let mut flags = command.get_arguments();
    let variable = flags.find(|it| it.get_long() == Some(long))?.get_env()?;
    let is_given = |word: &OsString| word.to_string_lossy().split('=').next() == Some(flag);
    let is_used = std::env::var_os(variable).is_some() && !line.iter().any(is_given);
    is_used.then(|| variable.to_string_lossy().into_owned())
}

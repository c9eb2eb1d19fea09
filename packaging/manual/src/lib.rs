//! Lets each program write its own man pages and shell completions, from its command line's definition.

use std::path::Path;
use std::{fs, io, process};

use clap::{Command, Parser};
use clap_complete::Shell;

/// Parses the arguments, unless they are `--write-manual DIR`. Then it fills DIR, which is laid out
/// like `/usr/share`, and exits.
pub fn parse<Arguments: Parser>() -> Arguments {
    let words: Vec<_> = std::env::args_os().skip(1).take(3).collect();
    if let [option, share] = words.as_slice()
        && option == "--write-manual"
    {
        if let Err(error) = write(Arguments::command(), Path::new(share)) {
            eprintln!("cannot write the manual in {}: {error}", share.display());
            process::exit(1);
        }
        process::exit(0);
    }
    Arguments::parse()
}

fn write(mut command: Command, share: &Path) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    let program = command.get_name().to_owned();
    for (shell, place, file) in [
        (Shell::Bash, "bash-completion/completions", program.clone()),
        (Shell::Zsh, "zsh/site-functions", format!("_{program}")),
        (
            Shell::Fish,
            "fish/vendor_completions.d",
            format!("{program}.fish"),
        ),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, &program, &mut script);
        fs::write(folder(place)?.join(file), script)?;
    }
    Ok(())
}

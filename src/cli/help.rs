//! The order of the options in a command's help.

/// For a command that has headings of its own. Help lists headings in the order of their first
/// options, and a command that is built late has been given the global ones before its own.
pub trait GlobalsLast {
    fn globals_last(self) -> Self;
}

impl GlobalsLast for clap::Command {
    fn globals_last(self) -> Self {
        let globals = self.get_arguments().filter(|arg| arg.is_global_set());
        let ids: Vec<clap::Id> = globals.map(|arg| arg.get_id().clone()).collect();
        // `mut_arg` moves an option to the end.
        ids.into_iter().fold(self, |command, id| command.mut_arg(id, |arg| arg))
    }
}

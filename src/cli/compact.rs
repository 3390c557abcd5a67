//! `blobpack compact`.

use anyhow::Result;
use serde_json::json;

use super::advice::explain;
use super::session::{Exit, Session};
use crate::context::Progress;
use crate::ops::compact::compact;
use crate::ops::pack::LayoutOptions;
use crate::ops::reclaim::Reclaimed;
use crate::text::counted;

#[derive(clap::Args)]
#[command(
    mut_arg("buckets", |arg| arg.help("Data files in all [default: as the store has]")),
    mut_arg("reducers", |arg| arg.help("Folders for them [default: as the store has, or one for 8 buckets if those change]")),
    mut_arg("compress", |arg| arg.help("zstd, zstd:LEVEL, lz4 or none [default: as the store has]")),
    mut_arg("block_size", |arg| arg.help("The size of a block; small ones make lookups faster and the store larger [default: as the store has]")),
)]
pub struct CompactArguments {
    #[command(flatten)]
    layout: LayoutOptions,
}

pub fn run(session: &Session, CompactArguments { layout }: &CompactArguments) -> Result<Exit> {
    let Reclaimed { buckets, failure, .. } = compact(&session.files, &session.context, layout)?;
    session.report(json!({"buckets_rewritten": buckets}), || match buckets {
        0 => "the store is compact already".into(),
        _ => format!(
            "rewrote {} in {:.1} s",
            counted(buckets, "bucket"),
            session.started.elapsed().as_secs_f64()
        ),
    });
    let Some(failure) = failure else { return Ok(Exit::Done) };
    session.console.warn(&format!("the other buckets are as they were: {}", explain(&failure.into())));
    Ok(Exit::Incomplete)
}

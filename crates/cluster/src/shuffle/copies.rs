//! Second copies of parts, which an executor holds so that they outlast the one that wrote them.

use std::path::{Path, PathBuf};

use ballista_core::JobId;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use keyfold_engine::cluster::{Part, Sink, encode};
use keyfold_types::{Error, Result};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Place, Reader, Writer};
use crate::calls::{Answers, Hold, Member};

/// Copies are laid out as this stage of a job of their own.
const STAGE: usize = 1;

/// Dropping it removes the copies.
struct Copies {
    folder: PathBuf,
    job: JobId,
    holder: Member,
    reader: Reader,
}

/// Copies the parts into `folder` on one of `threads`, and has them for as long as the answers
/// last.
pub(crate) fn hold(call: Hold, reader: &Reader, folder: &Path, threads: &Handle) -> Answers<Hold> {
    let Hold { holder, parts } = call;
    let copies = Copies {
        folder: folder.into(),
        job: format!("copies-{}", uuid::Uuid::new_v4()).into(),
        reader: reader.at(&holder.address),
        holder,
    };
    let copying = AbortOnDropHandle::new(threads.spawn(async move {
        let mut copied = Vec::new();
        for part in parts {
            copied.push(copies.add(part).await?);
        }
        Ok((copied, copies))
    }));
    let answers = copying.map(|ended| match ended.map_err(Error::internal).flatten() {
        Ok((copied, copies)) => {
            let holding = stream::pending().inspect(move |_| _ = &copies);
            stream::iter([Ok(copied)]).chain(holding).boxed()
        }
        Err(error) => stream::iter([Err(error)]).boxed(),
    });
    answers.flatten_stream().boxed()
}

impl Copies {
    async fn add(&self, part: Part) -> Result<Part> {
        let mut writer = Writer::new(&self.folder, &self.job, STAGE, part.task)?;
        let mut batches = self.reader.read(vec![part.clone()], None, |_, _| {});
        while let Some(batch) = batches.try_next().await? {
            writer.write(0, &batch)?;
            tokio::task::consume_budget().await;
        }
        let file = writer.finish()?.first().and_then(|file| file.file_id);
        let place = Place {
            address: self.holder.address.clone(),
            job: self.job.to_string(),
            stage: STAGE,
            partition: 0,
            file: file.ok_or_else(|| Error::internal("A part has no rows."))?,
        };
        Ok(Part {
            holder: self.holder.id.clone(),
            address: encode(&place)?,
            ..part
        })
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        let folder = self.folder.join(self.job.as_str());
        // What is not removed goes with the executor's whole folder.
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn_blocking(|| std::fs::remove_dir_all(folder));
        }
    }
}

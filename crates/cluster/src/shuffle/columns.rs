//! Some columns of a part, picked out by its holder. Ballista serves only whole parts, and a query
//! of a cache seldom reads much of its width.

use std::io::Cursor;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_types::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tokio::runtime::Handle;

use super::Place;
use super::reader::Batches;
use crate::calls::{Answers, Call, Line};

#[derive(Serialize, Deserialize)]
pub(crate) struct Pick {
    pub(super) place: Place,
    pub(super) columns: Vec<usize>,
}

impl Call for Pick {
    const PATH: &'static str = "/keyfold.Cluster/Pick";
    /// An Arrow IPC stream of one batch.
    type Answer = ByteBuf;
}

impl Pick {
    pub(super) async fn ask(&self, holder: &Line) -> Result<Batches> {
        let read = |bytes: ByteBuf| -> Result<RecordBatch> {
            let batch = StreamReader::try_new(Cursor::new(bytes), None)?.next();
            Ok(batch.ok_or_else(|| Error::internal("An answer has no rows."))??)
        };
        let answers = holder.call(self).await?;
        Ok(answers.map(move |bytes| read(bytes?)).boxed())
    }

    /// `folder` is that of the executor's own files.
    pub fn answer(self, folder: &Path) -> Answers<Self> {
        let opened = self.place.open(folder);
        let next = |(mut batches, columns): (SendableRecordBatchStream, Vec<usize>)| async {
            // The disk must not hold up the thread that answers pings.
            let work = tokio::task::spawn_blocking(move || {
                let Some(batch) = Handle::current().block_on(batches.try_next())? else {
                    return Ok(None);
                };
                Ok(Some((
                    written(&batch.project(&columns)?)?,
                    (batches, columns),
                )))
            });
            work.await.map_err(Error::internal)?
        };
        match opened {
            Ok(batches) => stream::try_unfold((batches, self.columns), next).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

fn written(batch: &RecordBatch) -> Result<ByteBuf> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

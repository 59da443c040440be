//! Reads parts in the order given, a batch at a time: from the disk if they are on this machine,
//! and else from the executor that wrote them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::client::BallistaClient;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::execution_plans::sort_shuffle::{get_index_path, stream_sort_shuffle_partition};
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::ShuffleLayout;
use datafusion::execution::SendableRecordBatchStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_engine::cluster::{Part, decode, lost_with};
use keyfold_operators::widen;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Place, folder_of};
use crate::network::{MOST_MESSAGE_BYTES, endpoint_hook};
use crate::{Address, Trust};

/// How many parts are on their way at once, each with one window of bytes in memory.
const OPEN_PARTS: usize = 3;

#[derive(Clone)]
pub(crate) struct Reader {
    /// By which this node is known, if it is an executor.
    host: Option<String>,
    state: Arc<State>,
}

struct State {
    endpoints: Arc<BallistaConfigGrpcEndpoint>,
    peers: Mutex<HashMap<Address, BallistaClient>>,
    network: Handle,
}

impl Reader {
    /// Its connections are driven by the runtime that this is called in.
    pub fn new(trust: &Trust) -> Self {
        let state = Arc::new(State {
            endpoints: Arc::new(BallistaConfigGrpcEndpoint::new(endpoint_hook(trust))),
            peers: Mutex::default(),
            network: Handle::current(),
        });
        Self { host: None, state }
    }

    /// The same connections, for the executor at `address`.
    pub fn at(&self, address: &Address) -> Self {
        Self {
            host: Some(address.host.clone()),
            state: self.state.clone(),
        }
    }

    /// `on_loss` is told of the holder and place of a part that cannot be read to its end.
    pub fn read(
        &self,
        parts: Vec<Part>,
        on_loss: impl Fn(&str, &Place) + Clone + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let reader = self.clone();
        let open = move |part: Part| {
            let (reader, on_loss) = (reader.clone(), on_loss.clone());
            let network = reader.state.network.clone();
            let opening = network.spawn(async move {
                let place: Place = decode(&part.address)?;
                let rows = part.rows;
                let batches = reader.open(&part.holder, &place).await;
                let failed = move |cause: String| {
                    tracing::debug!("Cannot read from {}: {cause}", place.address);
                    reader.state.peers.lock().remove(&place.address);
                    on_loss(&part.holder, &place);
                    lost_with(
                        &part.holder,
                        format_args!("the rows on {} cannot be read", place.address),
                    )
                };
                match batches {
                    Ok(batches) => Ok(counted(batches, rows).map_err(failed)),
                    Err(cause) => Err(failed(cause.to_string())),
                }
            });
            let opening = AbortOnDropHandle::new(opening);
            async move { opening.await.map_err(Error::internal)? }
        };
        stream::iter(parts)
            .map(open)
            .buffered(OPEN_PARTS)
            .try_flatten()
            .map(|batch| widen(batch?))
            .boxed()
    }

    async fn open(
        &self,
        holder: &str,
        place: &Place,
    ) -> Result<SendableRecordBatchStream, BallistaError> {
        let (id, file) = (place.partition_id(), Some(place.file));
        if self.host.as_ref() == Some(&place.address.host) {
            let path =
                create_shuffle_path(folder_of(holder), &id.job_id, place.stage, 0, file, true)?;
            let index = get_index_path(&path);
            // It may be another user's, or in another container.
            if let Ok(batches) = stream_sort_shuffle_partition(&path, &index, place.partition) {
                return Ok(batches);
            }
        }
        let mut peer = self.peer(&place.address).await?;
        peer.fetch_partition(holder, &id, file, ShuffleLayout::Sort, false)
            .await
    }

    async fn peer(&self, address: &Address) -> Result<BallistaClient, BallistaError> {
        if let Some(peer) = self.state.peers.lock().get(address) {
            return Ok(peer.clone());
        }
        let (Address { host, port }, endpoints) = (address, Some(self.state.endpoints.clone()));
        let (tries, pause_millis) = (2, 100);
        let peer = BallistaClient::try_new(
            host,
            *port,
            MOST_MESSAGE_BYTES,
            true,
            endpoints,
            tries,
            pause_millis,
            0,
            0,
        );
        let peer = peer.await?;
        self.state
            .peers
            .lock()
            .insert(address.clone(), peer.clone());
        Ok(peer)
    }
}

/// Fails unless there are just `rows` rows, since a stream that is cut short can look complete.
fn counted(
    batches: SendableRecordBatchStream,
    rows: usize,
) -> BoxStream<'static, Result<RecordBatch, String>> {
    let next = move |(mut batches, seen): (SendableRecordBatchStream, usize)| async move {
        match batches
            .try_next()
            .await
            .map_err(|cause| cause.to_string())?
        {
            Some(batch) => {
                let seen = seen + batch.num_rows();
                Ok(Some((batch, (batches, seen))))
            }
            None if seen == rows => Ok(None),
            None => Err(format!("a part has {seen} of its {rows} rows")),
        }
    };
    stream::try_unfold((batches, 0), next).boxed()
}

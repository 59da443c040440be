//! Reads parts in the order given, a batch at a time: from the disk if they are on this machine,
//! and else from the executor that wrote them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use ballista_core::client::BallistaClient;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::ShuffleLayout;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use keyfold_engine::cluster::{Part, decode, lost_with};
use keyfold_operators::widen;
use keyfold_types::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::{Pick, Place, folder_of};
use crate::calls::Lines;
use crate::network::{MOST_MESSAGE_BYTES, endpoint_hook};
use crate::{Address, Trust};

/// How many parts are on their way at once, each with one window of bytes in memory.
const OPEN_PARTS: usize = 3;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone)]
pub(crate) struct Reader {
    /// By which this node is known, if it is an executor.
    host: Option<String>,
    state: Arc<State>,
}

struct State {
    endpoints: Arc<BallistaConfigGrpcEndpoint>,
    peers: Mutex<HashMap<Address, BallistaClient>>,
    lines: Lines,
    network: Handle,
}

impl Reader {
    /// Its connections are driven by the runtime that this is called in.
    pub fn new(trust: &Trust) -> Self {
        let state = Arc::new(State {
            endpoints: Arc::new(BallistaConfigGrpcEndpoint::new(endpoint_hook(trust))),
            peers: Mutex::default(),
            lines: Lines::new(trust),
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

    pub fn lines(&self) -> &Lines {
        &self.state.lines
    }

    /// Gives `columns`, or all. `on_loss` is told of the holder and place of a part that cannot be
    /// read to its end.
    pub fn read(
        &self,
        parts: Vec<Part>,
        columns: Option<Vec<usize>>,
        on_loss: impl Fn(&str, &Place) + Clone + Send + Sync + 'static,
    ) -> Batches {
        let reader = self.clone();
        let open = move |part: Part| {
            let (reader, columns, on_loss) = (reader.clone(), columns.clone(), on_loss.clone());
            let network = reader.state.network.clone();
            let opening = network.spawn(async move {
                let place: Place = decode(&part.address)?;
                let rows = part.rows;
                let batches = reader.open(&part.holder, &place, columns).await;
                let failed = move |cause: Error| {
                    tracing::debug!("Cannot read from {}: {cause}", place.address);
                    reader.state.peers.lock().remove(&place.address);
                    reader.lines().retain(|address| *address != place.address);
                    on_loss(&part.holder, &place);
                    lost_with(
                        &part.holder,
                        format_args!("the rows on {} cannot be read", place.address),
                    )
                };
                match batches {
                    Ok(batches) => Ok(counted(batches, rows).map_err(failed)),
                    Err(cause) => Err(failed(cause)),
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
        columns: Option<Vec<usize>>,
    ) -> Result<Batches> {
        // A file on this machine may still be another user's, or in another container.
        if self.host.as_ref() == Some(&place.address.host)
            && let Ok(batches) = place.open(folder_of(holder))
        {
            let picked = batches.map(move |batch| match &columns {
                Some(columns) => Ok(batch?.project(columns)?),
                None => Ok(batch?),
            });
            return Ok(picked.boxed());
        }
        if let Some(columns) = columns {
            let (line, place) = (self.lines().to(&place.address)?, place.clone());
            return Pick { place, columns }.ask(&line).await;
        }
        let (id, file) = (place.partition_id(), Some(place.file));
        let mut peer = self.peer(&place.address).await?;
        let batches = peer.fetch_partition(holder, &id, file, ShuffleLayout::Sort, false);
        Ok(batches.await.map_err(Error::internal)?.err_into().boxed())
    }

    async fn peer(&self, address: &Address) -> Result<BallistaClient> {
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
        let peer = peer.await.map_err(Error::internal)?;
        self.state
            .peers
            .lock()
            .insert(address.clone(), peer.clone());
        Ok(peer)
    }
}

/// Fails unless there are just `rows` rows, since a stream that is cut short can look complete.
fn counted(batches: Batches, rows: usize) -> Batches {
    let next = move |(mut batches, seen): (Batches, usize)| async move {
        match batches.try_next().await? {
            Some(batch) => {
                let seen = seen + batch.num_rows();
                Ok(Some((batch, (batches, seen))))
            }
            None if seen == rows => Ok(None),
            None => Err(Error::internal(format!(
                "A part has {seen} of its {rows} rows."
            ))),
        }
    };
    stream::try_unfold((batches, 0), next).boxed()
}
